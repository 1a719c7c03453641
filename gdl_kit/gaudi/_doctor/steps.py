"""Runs named steps in a child process, and carries on in a new one if a step kills it.

A worker is a module with `start(argument)` and `run(step)`; `run` returns something JSON can hold.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from gdl_kit.gaudi._emulator import BRIDGE_FOLDER

# The child takes our import path, not the working folder that `-c` would put first.
_BOOT = (
    "import os, sys; sys.path[:] = sys.argv[1].split(os.pathsep); "
    f"from {__name__} import serve; serve(sys.argv[2])"
)
_KEPT_CHARACTERS = 2000
_SECONDS_TO_EXIT = 10


@dataclass(frozen=True)
class Outcome:
    step: str
    value: Any = None
    error: str | None = None


def run_steps(
    worker: str,
    steps: Sequence[str],
    *,
    timeout: float,
    argument: Any = None,
    environment: Mapping[str, str] | None = None,
    restart_after_error: bool = False,
) -> Generator[Outcome, None, None]:
    """One outcome for each step, in order. Each step, and the start, has `timeout` seconds."""
    waiting = list(steps)
    while waiting:
        job = {"worker": worker, "argument": argument, "steps": waiting}
        with _child(job | {"stop_at_error": restart_after_error}, environment or {}) as child:
            if error := child.next_record(timeout).get("error"):
                yield from (Outcome(step, error=f"could not start: {error}") for step in waiting)
                return
            while waiting:
                record = child.next_record(timeout)
                yield Outcome(waiting.pop(0), record.get("value"), record.get("error"))
                if record.get("fatal") or (restart_after_error and "error" in record):
                    break
            child.let_exit()


def serve(folder: str) -> None:
    """The child's side. Records go to a file, since native libraries write to stdout too."""
    job = json.loads(Path(folder, "job").read_text())
    with Path(folder, "records").open("a") as records:

        def succeeds(action: Callable[[], Any]) -> bool:
            try:
                record = {"value": action()}
            except (Exception, SystemExit) as error:
                record = {"error": _shorten(f"{type(error).__name__}: {error}".strip())}
            print(json.dumps(record), file=records, flush=True)
            return "value" in record

        if not succeeds(lambda: importlib.import_module(job["worker"]).start(job["argument"])):
            return
        for step in job["steps"]:
            if not succeeds(partial(sys.modules[job["worker"]].run, step)) and job["stop_at_error"]:
                return


@dataclass
class _Child:
    process: "subprocess.Popen[bytes]"
    records: BinaryIO
    log: Path

    def next_record(self, timeout: float) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        line = b""
        while True:
            status = self.process.poll()  # before reading, so that a last record is not missed
            line += self.records.readline()
            if line.endswith(b"\n"):
                return json.loads(line)
            if status is not None:
                return self._fatal(f"the process crashed ({_describe(status)})")
            if time.monotonic() > deadline:
                self.kill()
                return self._fatal(f"no answer within {timeout:g} s")
            time.sleep(0.01)

    def let_exit(self) -> None:
        """An orderly exit hands the card back before the next process asks for it."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_EXIT)

    def kill(self) -> None:
        if self.process.poll() is not None:
            return
        if sys.platform == "win32":
            self.process.kill()
        else:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # with any compiler that it started
        self.let_exit()

    def _fatal(self, cause: str) -> dict[str, Any]:
        output = _shorten(self.log.read_text(errors="replace").strip())
        return {"fatal": True, "error": f"{cause}; its output:\n{output}" if output else cause}


@contextmanager
def _child(job: dict[str, Any], environment: Mapping[str, str]) -> Iterator[_Child]:
    path = os.pathsep.join(entry for entry in sys.path if entry != str(BRIDGE_FOLDER))
    with tempfile.TemporaryDirectory(prefix="gdl-doctor-") as name:
        folder = Path(name)
        (folder / "job").write_text(json.dumps(job))
        (folder / "records").touch()
        with (folder / "log").open("wb") as log, (folder / "records").open("rb") as records:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, path, name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **environment},
                start_new_session=True,
            )
            child = _Child(process, records, folder / "log")
            try:
                yield child
            finally:
                child.kill()


def _describe(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"


def _shorten(text: str) -> str:
    """Keeps both ends, in whole words: half a path or name would escape being made anonymous."""
    if len(text) <= 2 * _KEPT_CHARACTERS:
        return text
    head = text[:_KEPT_CHARACTERS].rsplit(maxsplit=1)[0]
    tail = text[-_KEPT_CHARACTERS:].split(maxsplit=1)[-1]
    return f"{head} [...] {tail}"
