"""Puts a deployment's files in place all together, and over nothing that a user has changed."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from handspring.base.cache import hash_file
from handspring.base.errors import InputError, log
from handspring.base.inputs import has_replaced
from handspring.base.outputs import reserve, write_atomically
from handspring.deploy.sim2sim.folder import GAIT, MOTION

POLICY, SETTINGS, RECORD = "exported/policy.onnx", "params/deploy.yaml", "export.json"
MOTION_FILE, GAIT_FILE = f"params/{MOTION}", f"params/{GAIT}"
_LINKS = {Path(name).name: name for name in (POLICY, SETTINGS)}
# The old policy leaves first and the new one comes last, so none ever lies beside another's files.
_NAMES = [POLICY, *_LINKS, SETTINGS, MOTION_FILE, GAIT_FILE, RECORD]


@contextmanager
def drafting(folder: Path, files: dict[str, bytes]) -> Iterator[Path]:
    """Yields a folder of `files` on the disk of `folder`, which `put_in_place` can move there."""
    for name in _NAMES:
        reserve(folder / name, "--deploy")
    try:
        _refuse_to_lose_edits(folder)
        near = next(filter(Path.is_dir, [folder, *folder.absolute().parents]))
        with TemporaryDirectory(".partial", ".", near) as work:
            draft = Path(work, "new")
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(draft / name, content)
            yield draft
    except OSError as error:
        raise InputError(
            f"--deploy {folder}: cannot be written ({error.strerror or error}), so it is as it was."
        ) from None


def put_in_place(draft: Path, folder: Path, account: dict[str, Any]) -> None:
    """Other files in `folder` stay. `account` is kept in the record, with the files' hashes."""
    hashes = {name: hash_file(draft / name) for name in _NAMES if (draft / name).exists()}
    write_atomically(draft / RECORD, json.dumps(account | {"sha256": hashes}, indent=1).encode())
    for link, name in _LINKS.items():
        with suppress(OSError):  # some disks have no links
            (draft / link).symlink_to(name)
    moves = [(folder / name, draft.with_name("old") / name) for name in _NAMES]
    moves += [(draft / name, folder / name) for name in reversed(_NAMES)]
    with ExitStack() as undo:
        for source, goal in moves:
            if os.path.lexists(source):
                goal.parent.mkdir(parents=True, exist_ok=True)
                source.rename(goal)
                undo.callback(goal.rename, source)
        undo.pop_all()
    for name in _NAMES:
        has_replaced(folder / name)
    log.info(f"Wrote {folder}")


def _refuse_to_lose_edits(folder: Path) -> None:
    written = {}
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError, RecursionError):
        written = dict(json.loads((folder / RECORD).read_bytes())["sha256"])
    for name in _NAMES:
        if not (path := folder / name).exists() or (name == RECORD and written):
            continue
        if hash_file(path) != written.get(_LINKS.get(name, name)):
            why = "has been changed since it was exported" if written else f"is in no {RECORD}"
            raise InputError(
                f"--deploy {folder}: {path} {why}, so replacing it could lose your work. Export "
                "to a new folder, or move this one away."
            )
