"""Where Handspring's own files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
DATA_ROOT = PACKAGE if (PACKAGE / "args").is_dir() else PACKAGE.parent
"""The folder that holds `args/`: inside the package once installed, beside it in a checkout."""
