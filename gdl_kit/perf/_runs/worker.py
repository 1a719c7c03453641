"""Runs jobs from standard input, each in a fresh process, and prints each one's exit status.

On Linux, a CPU job runs in a fork of this process, which saves importing torch again. Any other
job runs in this process itself, which then ends.
"""

import importlib
import json
import math
import os
import re
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from gdl_kit._internal import files
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.job import LOG, OUTCOME, Job

_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|bad_alloc|Allocation failed", re.IGNORECASE
)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        job = Job.from_line(line)
        if job.plan.device != "cpu" or sys.platform != "linux":
            return _run(job)
        with suppress(Exception):  # the job will meet the same fault, and report it
            _preload(job.mode)
        child = os.fork()
        if child == 0:
            try:
                replies.close()
                from gdl_kit.ops._for_kit import allow_openmp_after_fork

                allow_openmp_after_fork()
                _run(job)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            finally:
                sys.stdout.flush()
                os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies, flush=True)
    return None


def _preload(mode: str) -> None:
    """Import what a job needs. Nothing may be computed: a process with threads cannot be forked."""
    importlib.import_module("gdl_kit.perf._runs.measure")  # first, since it loads torch
    from gdl_kit._internal.torch_private import import_dynamo
    from gdl_kit.ops._for_kit import load_row_kernels

    import_dynamo()
    load_row_kernels()
    BACKENDS.get(mode, BACKENDS["pyg"]).load()  # a user's torch model most likely uses PyG


def _run(job: Job) -> None:
    with open(Path(job.folder, LOG), "wb") as log, open(os.devnull) as nothing:
        for opened, number in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(opened.fileno(), number)
    if hasattr(signal, "alarm"):  # in case the parent is gone and cannot enforce the limit
        signal.alarm(min(math.ceil(job.plan.timeout) + 10, 2**31 - 1))
    from gdl_kit.perf._runs.measure import UnavailableError, measure

    outcome: dict[str, Any] = {}

    def report(**fields: Any) -> None:
        outcome.update(fields)
        files.write_text(Path(job.folder, OUTCOME), json.dumps(outcome))

    try:
        for fields in measure(job):
            report(**fields)
        report(status="ok")
    except UnavailableError as error:
        report(status="unavailable", error=str(error))
    except BaseException as error:  # also sys.exit() in a user's model
        text = f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename in (job.model, job.task)]
        where = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
        status = "out of memory" if _OUT_OF_MEMORY.search(text) else "crashed"
        report(status=status, error=where + text[:2000])
