"""Where Handspring's own files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
DATA_ROOT = PACKAGE if (PACKAGE / "args").is_dir() else PACKAGE.parent
"""The folder that holds `args/`: inside the package once installed, beside it in a checkout."""
