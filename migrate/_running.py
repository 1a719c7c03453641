"""Carries out jobs, on several cores if there are enough of them, and prints nothing."""

import os
import shutil
import signal
import threading
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from migrate._engine import migrate_file
from migrate._errors import MigrateError
from migrate._jobs import Job
from migrate._program import Options
from migrate._result import Finding, Result
from migrate._settings import is_settings, review_settings
from migrate._writing import write_safely

Action = Literal["write", "check", "diff"]
_FILES_PER_PROCESS = 12  # with fewer, starting a process costs more than it saves


class Outcome(NamedTuple):
    job: Job
    result: Result | None = None  # without its text; None for a file that is only copied
    diff: str = ""
    backup: Path | None = None


def run_all(
    jobs: Sequence[Job], options: Options, action: Action, processes: int | None
) -> Generator[Outcome, None, None]:
    """The outcomes: those of folders, then those of files in the jobs' order."""
    work = partial(_run, options=options, action=action)
    # Folders get their permissions before any process puts a file in them.
    yield from (work(job) for job in jobs if job.is_folder)
    jobs = [job for job in jobs if not job.is_folder]
    worthwhile = sum(job.is_code for job in jobs) // _FILES_PER_PROCESS
    processes = min(processes or min(_cores(), 8), worthwhile)
    finished = 0
    if processes > 1:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

        try:
            pool = ProcessPoolExecutor(processes, initializer=_start_worker)
            try:
                for outcome in pool.map(work, jobs, chunksize=4):
                    finished += 1
                    yield outcome
            finally:
                pool.shutdown(cancel_futures=True)
        except (BrokenProcessPool, OSError, NotImplementedError):
            pass  # no process could start, or one was killed; the remaining jobs run below
    yield from map(work, jobs[finished:])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops handing out work
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Exit when the parent does. A pool's process would otherwise outlive a killed parent."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(job: Job, options: Options, action: Action) -> Outcome:
    writes = action == "write"
    backup = None
    try:
        if not job.is_code:
            backup = _copy(job) if writes else None
            found = review_settings(job.source) if is_settings(job.source) else None
            return Outcome(job, found, backup=backup)
        try:
            result = migrate_file(job.source, **asdict(options))
        except Exception:
            if writes and job.root and job.source.is_file():
                backup = _copy(job)
            raise
        if writes:
            _check_inside_output(job)
            backup = write_safely(job.target, result._encoded(), like=job.source)
        diff = result.diff() if action == "diff" else ""
        return Outcome(job, replace(result, text="", _rewritten={}), diff, backup)
    except MigrateError as error:
        cause = str(error).removeprefix(f"{job.source}: ")
    except OSError as error:
        cause = error.strerror or str(error)
    except Exception as error:  # a fault in one rule must not stop a whole folder
        cause = f"a fault in migrate, so the file is unchanged; please report it: {error!r}"
    failure = Result(job.source, "failed", (), (Finding("file", None, None, cause),))
    return Outcome(job, failure, backup=backup)


def _copy(job: Job) -> Path | None:
    """Copy a file, folder or link to the output unchanged. Return the backup, if any."""
    if job.source == job.target:
        return None
    _check_inside_output(job)
    try:
        if job.source.is_symlink():
            if not os.path.lexists(job.target):
                job.target.parent.mkdir(parents=True, exist_ok=True)
                job.target.symlink_to(_link_text(job))
        elif job.source.is_dir():
            if not job.target.is_dir():
                job.target.mkdir(parents=True, exist_ok=True)
                shutil.copymode(job.source, job.target)
                job.target.chmod(job.target.stat().st_mode | 0o700)  # it has yet to be filled
        elif job.source.is_file():
            return write_safely(job.target, job.source, like=job.source)
    except OSError as error:
        raise MigrateError(f"cannot make {job.target}: {error.strerror or error}") from error
    return None


def _link_text(job: Job) -> str:
    """A relative link that leaves the folder is adjusted, so that it reaches the same place."""
    text = os.readlink(job.source)
    inside = job.target.parent.relative_to(job.root or job.target.parent) / text
    if os.path.isabs(text) or os.path.normpath(inside).split(os.sep)[0] != os.pardir:
        return text
    return os.path.relpath(job.source.parent.resolve() / text, job.target.parent.resolve())


def _check_inside_output(job: Job) -> None:
    if job.root and job.target != job.root:
        expected = job.root.resolve() / job.target.parent.relative_to(job.root)
        if job.target.parent.resolve() != expected:
            raise MigrateError(
                f"not written, because the path to {job.target} leads through a link"
            )
