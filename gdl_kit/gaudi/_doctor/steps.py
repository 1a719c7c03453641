"""Runs named steps in a child process, and carries on in a new one if a step kills it.

A worker is a module with `start(argument)` and `run(step)`; `run` returns something JSON can hold.
"""

import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from gdl_kit._internal.processes import Child, describe_end, shorten
from gdl_kit.gaudi._emulator import BRIDGE_FOLDER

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
        with _start(job | {"stop_at_error": restart_after_error}, environment or {}) as running:
            if error := running.next_record(timeout).get("error"):
                yield from (Outcome(step, error=f"could not start: {error}") for step in waiting)
                return
            while waiting:
                record = running.next_record(timeout)
                yield Outcome(waiting.pop(0), record.get("value"), record.get("error"))
                if record.get("fatal") or (restart_after_error and "error" in record):
                    break
            # An orderly exit hands the card back before the next process asks for it.
            running.child.exits_within(_SECONDS_TO_EXIT)


def serve(job: dict[str, Any], records_file: str) -> None:
    """The child's side. Records go to a file, since native libraries write to stdout too."""
    with open(records_file, "a") as records:

        def succeeds(action: Callable[[], Any]) -> bool:
            try:
                record = {"value": action()}
            except (Exception, SystemExit) as error:
                record = {"error": shorten(f"{type(error).__name__}: {error}".strip())}
            print(json.dumps(record), file=records, flush=True)
            return "value" in record

        if not succeeds(lambda: importlib.import_module(job["worker"]).start(job["argument"])):
            return
        for step in job["steps"]:
            if not succeeds(partial(sys.modules[job["worker"]].run, step)) and job["stop_at_error"]:
                return


@dataclass
class _Worker:
    child: Child
    records: BinaryIO
    log: Path

    def next_record(self, timeout: float) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        line = b""
        while True:
            status = self.child.process.poll()  # before reading, so that no last record is missed
            line += self.records.readline()
            if line.endswith(b"\n"):
                return json.loads(line)
            if status is not None:
                return self._fatal(f"the process {describe_end(status)}")
            if time.monotonic() > deadline:
                self.child.end()
                return self._fatal(f"no answer within {timeout:g} s")
            time.sleep(0.01)

    def _fatal(self, cause: str) -> dict[str, Any]:
        output = shorten(self.log.read_text(errors="replace").strip())
        return {"fatal": True, "error": f"{cause}; its output:\n{output}" if output else cause}


@contextmanager
def _start(job: dict[str, Any], environment: Mapping[str, str]) -> Iterator[_Worker]:
    path = [entry for entry in sys.path if entry != str(BRIDGE_FOLDER)]
    with tempfile.TemporaryDirectory(prefix="gdl-doctor-") as folder:
        records, log = Path(folder, "records"), Path(folder, "log")
        records.touch()
        child = Child(
            f"{__name__}:serve",
            [job, str(records)],
            environment={**os.environ, **environment},
            path=path,
            log=log,
        )
        try:
            with records.open("rb") as opened:
                yield _Worker(child, opened, log)
        finally:
            child.end()
