"""Starts the child process, watches the clock, and leaves no process behind."""

import argparse
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from gdl_kit._internal.processes import Child, describe_end
from gdl_kit.gaudi._dry_run.escapes import Escapes
from gdl_kit.gaudi._dry_run.journal import ENOUGH, NATIVE_STACKS, Job, Journal, say
from gdl_kit.gaudi._dry_run.outcome import combined
from gdl_kit.gaudi._dry_run.program import UsageError
from gdl_kit.gaudi._dry_run.tracebacks import from_native_stacks

_GRACE_S = 3.0
_PROGRESS_EVERY_S = 10.0
_POLL_S = 0.2
_SETTLE_S = 1.0  # for the other processes to save their counts
_STARTUP = Path(__file__).with_name("_startup")


def supervise(options: argparse.Namespace, subject: str) -> Journal:
    """Run the program to whatever end, and return one journal for all its processes."""
    if os.name != "posix":
        raise UsageError("the emulated device needs Linux or macOS; on Windows, use WSL")
    with tempfile.TemporaryDirectory(prefix="gdl-dry-run-") as folder, _interrupts() as interrupts:
        task = (options.file, options.arguments, options.steps, options.release, options.adapt)
        Job(*task, folder, os.getpid()).save()
        say(f"starting the emulated device for {subject}")
        child = Child(f"{__package__}.child:main", [folder], environment=_environment())
        escapes = Escapes(folder)
        try:
            stopped = _watch(child, folder, options.timeout, interrupts, escapes)
        finally:
            _adopt_orphans(child, Journal.load(folder))
            status = child.end()
        journal, others = Journal.load(folder), Journal.load_others(folder)
        stacks = Path(folder, NATIVE_STACKS)
        if not journal.traceback and journal.ending != "steps" and stacks.exists():
            journal.traceback = from_native_stacks(stacks.read_text(errors="replace"))
    if journal.ending == "unavailable":
        raise UsageError(journal.detail)
    if stopped:
        journal.ending, journal.detail = stopped
    elif not journal.started:
        raise UsageError(f"the emulated device did not start: Python {describe_end(status)}")
    elif not journal.ending or (journal.ending == "finished" and status):
        journal.ending = "signal" if status < 0 else "exit"
        journal.detail = describe_end(status)
    return combined(journal, others, escapes.commands)


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    for name, harmless in (("GDL_DEVICE", ("", "auto", "hpu")), ("PT_HPU_LAZY_MODE", ("0",))):
        if name in environment and environment[name] not in harmless:
            say(f"ignoring {name}={environment.pop(name)}: a dry run uses hpu in eager mode")
    # The last two stop installers that we do not see start, such as those in a shell script.
    environment.update(MPLBACKEND="agg", PYTHONBREAKPOINT="0", PIP_DRY_RUN="1", CONDA_DRY_RUN="1")
    paths = [str(_STARTUP), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


@contextmanager
def _interrupts() -> Iterator[list[int]]:
    """Collects the signals that would otherwise end the command before it reports."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # nohup
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _watch(
    child: Child,
    folder: str,
    timeout: float | None,
    interrupts: list[int],
    escapes: Escapes,
) -> tuple[str, str] | None:
    """Wait for the child. If it had to be stopped, return that ending and its description."""
    start = time.monotonic()
    next_progress = _PROGRESS_EVERY_S
    while not child.exits_within(_POLL_S):
        child.note_descendants()
        escapes.look_at(child.descendants)
        journal, enough = Journal.load(folder), Journal.load(folder, ENOUGH)
        if enough.ending and not journal.ending:
            time.sleep(_SETTLE_S)
            return enough.ending, enough.detail
        if not journal.started:
            start = time.monotonic()  # building the device is not the program's time
        elapsed = time.monotonic() - start
        if journal.ending not in ("", "finished"):
            child.exits_within(_GRACE_S)  # its threads and clean-up get no longer than this
            break
        if interrupts or (timeout is not None and elapsed > timeout):
            child.process.send_signal(signal.SIGINT if journal.started else signal.SIGKILL)
            if not child.exits_within(_GRACE_S):
                child.process.send_signal(signal.SIGUSR2)  # stuck in native code: have it say where
                child.exits_within(_POLL_S)
            if interrupts:
                return "interrupted", "was interrupted"
            return "timeout", f"was stopped at the time limit of {timeout:g} s"
        if elapsed > next_progress:
            next_progress += _PROGRESS_EVERY_S
            journal = combined(journal, Journal.load_others(folder), [])
            say(
                f"{elapsed:.0f} s: optimizer steps {journal.steps:,}, hpu operators "
                f"{journal.report['hpu_ops']:,}, findings {len(journal.report['findings'])}"
            )
    return None


def _adopt_orphans(child: Child, journal: Journal) -> None:
    """The program lists its processes as it ends, since some may be too young to have been seen."""
    for pid, born in journal.children:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).create_time() == born:
                child.descendants.add(process)
