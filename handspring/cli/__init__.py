"""The command line."""

from handspring.cli.app import main

__all__ = ["main"]
