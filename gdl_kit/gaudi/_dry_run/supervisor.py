"""Starts the child process, watches the clock, and leaves no process behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import gdl_kit
from gdl_kit.gaudi._dry_run.escapes import Escapes
from gdl_kit.gaudi._dry_run.journal import NATIVE_STACKS, Job, Journal, say
from gdl_kit.gaudi._dry_run.outcome import combined
from gdl_kit.gaudi._dry_run.program import UsageError
from gdl_kit.gaudi._dry_run.tracebacks import from_native_stacks

_GRACE_S = 3.0
_PROGRESS_EVERY_S = 10.0
_POLL_S = 0.2
_SETTLE_S = 1.0  # for the other processes to save their counts
_STARTUP = Path(__file__).with_name("_startup")

# The working folder leaves sys.path at once: a file of the user's must not shadow our imports.
_LAUNCH = """\
import sys
__name__ = "launcher"  # or the audit would take these lines for the user's
sys.path[:] = [*filter(None, sys.path), sys.argv[1]]
from gdl_kit.gaudi._dry_run.child import main
main(sys.argv[2])
"""


def supervise(
    file: str, arguments: list[str], steps: int | None, release: str | None, timeout: float | None
) -> Journal:
    """Run the program to whatever end, and return one journal for all its processes."""
    if os.name != "posix":
        raise UsageError("the emulated device needs Linux or macOS; on Windows, use WSL")
    with tempfile.TemporaryDirectory(prefix="gdl-dry-run-") as folder, _interrupts() as interrupts:
        Job(file, arguments, steps, release, folder, os.getpid()).save()
        Path(folder, "audited").mkdir()
        root = str(Path(gdl_kit.__file__).parent.parent)
        say(f"starting the emulated device for {file}")
        child = subprocess.Popen(
            [sys.executable, "-u", "-c", _LAUNCH, root, folder],
            stdin=subprocess.DEVNULL,
            env=_environment(),
            start_new_session=True,
        )
        family: set[psutil.Process] = set()
        escapes = Escapes(folder)
        try:
            stopped = _watch(child, folder, timeout, interrupts, family, escapes)
        finally:
            _end_all(child, family, Journal.load(folder))
        journal, others = Journal.load(folder), Journal.load_others(folder)
        stacks = Path(folder, NATIVE_STACKS)
        if not journal.traceback and journal.ending != "steps" and stacks.exists():
            journal.traceback = from_native_stacks(stacks.read_text(errors="replace"))
    if journal.ending == "unavailable":
        raise UsageError(journal.detail)
    if stopped:
        journal.ending, journal.detail = stopped
    elif not journal.started:
        raise UsageError(f"the emulated device did not start: Python {_death(child.returncode)}")
    elif not journal.ending or (journal.ending == "finished" and child.returncode):
        journal.ending = "signal" if child.returncode < 0 else "exit"
        journal.detail = _death(child.returncode)
    return combined(journal, others, escapes.commands)


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    for name, harmless in (("GDL_DEVICE", ("", "auto", "hpu")), ("PT_HPU_LAZY_MODE", ("0",))):
        if name in environment and environment[name] not in harmless:
            say(f"ignoring {name}={environment.pop(name)}: a dry run uses hpu in eager mode")
    # The last two stop installers that we do not see start, such as those in a shell script.
    environment.update(MPLBACKEND="agg", PYTHONBREAKPOINT="0", PIP_DRY_RUN="1", CONDA_DRY_RUN="1")
    environment.pop("GDL_DRY_RUN", None)  # of a dry run that started this one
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
    child: subprocess.Popen[bytes],
    folder: str,
    timeout: float | None,
    interrupts: list[int],
    family: set[psutil.Process],
    escapes: Escapes,
) -> tuple[str, str] | None:
    """Wait for the child. If it had to be stopped, return that ending and its description."""
    start = time.monotonic()
    next_progress = _PROGRESS_EVERY_S
    while not _exits(child, _POLL_S):
        with suppress(psutil.Error):
            family.update(psutil.Process(child.pid).children(recursive=True))
        escapes.look_at(process for process in family if process.is_running())
        journal, others = Journal.load(folder), Journal.load_others(folder)
        for other in others:
            if other.ending == "steps" and not journal.ending:
                time.sleep(_SETTLE_S)
                return other.ending, other.detail
        if not journal.started:
            start = time.monotonic()  # building the device is not the program's time
        elapsed = time.monotonic() - start
        if journal.ending not in ("", "finished"):
            _exits(child, _GRACE_S)  # its threads and clean-up get no longer than this
            break
        if interrupts or (timeout is not None and elapsed > timeout):
            child.send_signal(signal.SIGINT if journal.started else signal.SIGKILL)
            if not _exits(child, _GRACE_S):
                child.send_signal(signal.SIGUSR2)  # stuck in native code: have it say where
                _exits(child, _POLL_S)
            if interrupts:
                return "interrupted", "was interrupted"
            return "timeout", f"was stopped at the time limit of {timeout:g} s"
        if elapsed > next_progress:
            next_progress += _PROGRESS_EVERY_S
            journal = combined(journal, others, [])
            say(
                f"{elapsed:.0f} s: optimizer steps {journal.steps:,}, hpu operators "
                f"{journal.report['hpu_ops']:,}, findings {len(journal.report['findings'])}"
            )
    return None


def _exits(child: subprocess.Popen[bytes], within: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(within)
    return child.returncode is not None


def _end_all(child: subprocess.Popen[bytes], family: set[psutil.Process], journal: Journal) -> None:
    """The child's process group, and those of its descendants that left the group."""
    for pid, born in journal.children:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).create_time() == born:
                family.add(process)
    for process in list(family):
        with suppress(psutil.Error):
            family.update(process.children(recursive=True))
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()  # psutil checks that the pid was not reused
    child.wait()


def _death(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"
