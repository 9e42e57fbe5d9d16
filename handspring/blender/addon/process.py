"""Running the `handspring` command beside Blender, which never waits for it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

NOT_INSTALLED = (
    "Handspring was not found. In a terminal, go to its folder and run: make setup. Then choose "
    ".venv/bin/handspring in that folder as the add-on's Handspring preference."
)
_FINISHED = 0, 3  # with 3 the clip was lost, and the take shows how
_SECONDS_TO_STOP = 10


class Refusal(Exception):
    """A message for the user, which says what to do."""


def find_program() -> str | None:
    if chosen := bpy.context.preferences.addons[__package__].preferences.program:
        return shutil.which(Path(bpy.path.abspath(chosen)).expanduser().absolute().as_posix())
    builder = Path(__file__).with_name("program.txt").read_text(encoding="utf-8")
    return shutil.which(builder) or shutil.which("handspring")


class Process:
    """One run, in a temporary `folder`, which `close` removes."""

    def __init__(self) -> None:
        if not (program := find_program()):
            raise Refusal(NOT_INSTALLED)
        self._program, self._read = program, 0
        self._child: subprocess.Popen[bytes] | None = None
        self._said: list[str] = []
        self.folder = Path(tempfile.mkdtemp(prefix="handspring-"))
        self.stage, self.share = "Starting Handspring", 0.0

    def start(self, arguments: list[str]) -> None:
        command = [self._program, *arguments, "--json", "--json_progress"]
        # Files take the output, because a pipe that is not read in time would stall the command.
        with (self.folder / "out").open("wb") as out, (self.folder / "err").open("wb") as err:
            try:
                self._child = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=os.environ | {"PYTHONUTF8": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            except OSError as error:
                raise Refusal(f"{self._program}: {error.strerror}. {NOT_INSTALLED}") from None

    def is_running(self) -> bool:
        """Also brings `stage` and `share` up to date."""
        assert self._child
        running = self._child.poll() is None
        with (self.folder / "err").open("rb") as file:
            file.seek(self._read)
            fresh = file.read()
        fresh = fresh[: fresh.rfind(b"\n") + 1] if running else fresh
        self._read += len(fresh)
        for line in fresh.decode(errors="replace").splitlines():
            if line.startswith('{"stage"'):
                update = json.loads(line)
                self.stage, self.share = update["stage"], update["done"] / (update["total"] or 1e9)
            elif line.strip():
                self._said.append(line)
        return running

    def report(self) -> dict[str, Any]:
        """The command's figures and its `warnings`, once it has ended."""
        assert self._child
        if self._child.returncode in _FINISHED:
            with suppress(ValueError):
                figures: dict[str, Any] = json.loads((self.folder / "out").read_bytes())
                return figures | {"warnings": self._lines("warning: ")}
        print(*self._said, sep="\n")
        unexplained = (
            f"{self._program} ended with status {self._child.returncode} and no take. "
            f"{''.join(self._said[-1:])} To check it, run in a terminal: handspring doctor"
        )
        raise Refusal(" ".join(self._lines("error: ")) or unexplained)

    def close(self) -> None:
        """Stops the command and its workers. A thread waits for them, so this returns at once."""
        if self._child is None or self._child.poll() is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        self._stop(signal.SIGTERM)
        threading.Thread(target=self._bury, daemon=True).start()

    def _lines(self, start: str) -> list[str]:
        return [line.removeprefix(start) for line in self._said if line.startswith(start)]

    def _stop(self, number: int) -> None:
        assert self._child
        if os.name == "nt":
            subprocess.Popen(["taskkill", "/F", "/T", "/PID", str(self._child.pid)])
        else:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    def _bury(self) -> None:
        assert self._child
        try:
            self._child.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._stop(getattr(signal, "SIGKILL", signal.SIGTERM))
            self._child.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
