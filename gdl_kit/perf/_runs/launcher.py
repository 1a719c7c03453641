"""Sends jobs to worker processes, and reports how each job ended."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from gdl_kit._internal.processes import Child, describe_end, shorten
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.job import LOG, OUTCOME, Job
from gdl_kit.perf._runs.variants import OWN


class Launcher:
    """Keeps a worker for each back end, so that no worker has two frameworks loaded."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="gdl-perf-")
        self.folder = Path(self._scratch.name)
        self._workers: dict[str, Child] = {}

    def __enter__(self) -> Launcher:
        return self

    def __exit__(self, *_: object) -> None:
        for mode in list(self._workers):
            self._stop(mode)
        self._scratch.cleanup()

    def run(self, job: Job) -> dict[str, Any]:
        """Returns the fields of a `Run` that were measured, `status`, and any `error`."""
        name = job.mode if job.mode in BACKENDS else OWN
        worker = self._workers.get(name) or self._start(name)
        replies = worker.process.stdout
        assert replies is not None
        reply: list[str] = []
        with suppress(BrokenPipeError):
            print(job.to_line(), file=worker.process.stdin, flush=True)
        listener = threading.Thread(target=lambda: reply.append(replies.readline()), daemon=True)
        listener.start()
        listener.join(job.plan.timeout)
        timed_out = not reply
        if timed_out:
            exit_status = self._stop(name)
        elif reply[0]:  # the job ran in a fork, and the worker lives on
            exit_status = int(reply[0])
        else:
            worker.exits_within(30)  # a device is released only as its process ends
            exit_status = self._stop(name)
        stored = Path(job.folder, OUTCOME)
        outcome = json.loads(stored.read_text(encoding="utf-8")) if stored.exists() else {}
        if "status" in outcome:
            return outcome
        if timed_out:
            return {
                **outcome,
                "status": "timed out",
                "error": f"stopped after {job.plan.timeout:g} s",
            }
        logs = [Path(job.folder, LOG), self.folder / name]
        return {**outcome, **_describe_crash(exit_status, logs)}

    def _start(self, mode: str) -> Child:
        self._workers[mode] = Child(
            "gdl_kit.perf._runs.worker:main",
            # TMPDIR is ours to clean up, because PyG leaves a file for each layer it generates.
            environment={"PT_HPU_LAZY_MODE": "0", **os.environ, "TMPDIR": str(self.folder)},
            log=self.folder / mode,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self._workers[mode]

    def _stop(self, mode: str) -> int:
        return self._workers.pop(mode).end()


def _describe_crash(exit_status: int, logs: list[Path]) -> dict[str, str]:
    """The status and error of a job whose process ended without reporting either."""
    error = f"the process {describe_end(exit_status)}"
    if exit_status == -9:  # SIGKILL
        return {"status": "out of memory", "error": error}
    log = next(path for path in logs if path.exists())
    output = shorten(log.read_bytes().decode(errors="replace").strip())
    return {"status": "crashed", "error": f"{error}. {output}".strip()}
