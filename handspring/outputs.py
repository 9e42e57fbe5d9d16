"""Writing the files that a user asks for."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from handspring.motion.errors import InputError, log


@contextmanager
def writing(path: Path, flag: str, suffixes: Collection[str]) -> Iterator[Path]:
    """Yields a draft's path, and moves it to `path` once whole, so a failure loses no old file."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}.")
    draft = path.with_name(f".{path.stem}.draft{path.suffix.lower()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{flag} {path}: cannot be written ({error.strerror or error}).") from None
    log.info(f"Wrote {path}")
