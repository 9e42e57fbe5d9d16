"""Clips: editing them, generating them, and looking up their states."""
