"""Runs a function of the kit's in a child process, and leaves no process behind."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gdl_kit._internal.paths import PACKAGE_FOLDER

_KEPT_CHARACTERS = 2000
# A dry run passes its folder to the program's processes in this variable. The kit's own workers
# get the second value instead: they choose their own device, and an audit would disturb a timing.
DRY_RUN, EXEMPT = "GDL_DRY_RUN", "exempt"

# `-c` puts the working folder first on the path, where a user's file could shadow our imports.
_BOOT = """\
import sys
__name__ = "launcher"  # or an audit would take these lines for the user's
sys.path[:] = filter(None, sys.path)
import importlib, json
target, path, root, arguments = json.loads(sys.argv[1])
sys.path[:] = [*(sys.path if path is None else path), root]
module, function = target.split(":")
getattr(importlib.import_module(module), function)(*arguments)
"""


class Child:
    """A Python process in a session of its own, so that Ctrl-C is the parent's to handle.

    Args:
        target: the function to call, as "module:function".
        arguments: what it is called with; JSON must be able to hold them.
        environment: the child's variables. The default is this process's.
        path: the child's import path. The default is Python's own.
        log: a file for its output, where `streams` does not send that elsewhere.
        streams: `stdin`, `stdout` and `text`, as for `subprocess.Popen`.
    """

    def __init__(
        self,
        target: str,
        arguments: Sequence[Any] = (),
        *,
        environment: Mapping[str, str] | None = None,
        path: Sequence[str] | None = None,
        log: Path | None = None,
        **streams: Any,
    ) -> None:
        call = json.dumps([target, path, str(PACKAGE_FOLDER.parent), list(arguments)])
        streams.setdefault("stdin", subprocess.DEVNULL)
        with open(log or os.devnull, "wb") as output:
            if log is not None:
                streams = {"stdout": output, "stderr": output, **streams}
            self.process: subprocess.Popen[Any] = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, call],
                env={**(os.environ if environment is None else environment), DRY_RUN: EXEMPT},
                start_new_session=True,
                **streams,
            )
        self.descendants: set[psutil.Process] = set()

    def exits_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def note_descendants(self) -> None:
        """Remember them while they can be found: an orphan no longer counts as a descendant."""
        parents = list(self.descendants)
        if self.process.returncode is None:  # afterwards its pid may belong to another process
            with suppress(psutil.Error):
                parents.append(psutil.Process(self.process.pid))
        for parent in parents:
            with suppress(psutil.Error):
                self.descendants.update(parent.children(recursive=True))
        self.descendants = {process for process in self.descendants if process.is_running()}

    def end(self) -> int:
        """Kill the child and all that it started, and return its exit status."""
        self.note_descendants()
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        for process in self.descendants:
            with suppress(psutil.Error):
                process.kill()  # psutil checks that the pid was not used again
        with suppress(BrokenPipeError), self.process:  # closes the pipes
            pass
        return self.process.wait()


def describe_end(status: int) -> str:
    """Completes the sentence "The process ..."."""
    if status >= 0:
        return f"exited with status {status}"
    names = {known.value: known.name for known in signal.Signals}
    name = names.get(-status, f"signal {-status}")
    return f"was killed by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")


def shorten(text: str) -> str:
    """Keeps both ends, in whole words: half a path or name would escape being made anonymous."""
    if len(text) <= 2 * _KEPT_CHARACTERS:
        return text
    head = text[:_KEPT_CHARACTERS].rsplit(maxsplit=1)[0]
    tail = text[-_KEPT_CHARACTERS:].split(maxsplit=1)[-1]
    return f"{head} [...] {tail}"
