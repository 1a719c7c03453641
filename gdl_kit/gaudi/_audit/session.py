"""Opens and closes an audit. The first to open installs the hooks; the last removes them."""

import _thread
import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType
from typing import Any

from gdl_kit._internal.patching import replaced
from gdl_kit._internal.torch_private import pop_mode, push_mode
from gdl_kit.gaudi._audit import hooks
from gdl_kit.gaudi._audit.judge import Judge
from gdl_kit.gaudi._audit.report import Report
from gdl_kit.gaudi._audit.watcher import Watcher

_lock = threading.Lock()
_open: set[Judge] = set()
_installed = ExitStack()
_this_thread = threading.local()


def _judges() -> list[Judge]:
    """The judges of the open audits that watch this thread."""
    return [judge for judge in getattr(_this_thread, "judges", ()) if judge.is_open]


class Session:
    def __init__(self, release: str | None) -> None:
        self._judge = Judge(Report(), release)
        self._watcher = Watcher(self._judge)

    def __enter__(self) -> Report:
        with _lock:
            if self._judge in _open:
                raise RuntimeError("This audit is already open. Call audit() again to nest one.")
            if not _open:
                _installed.enter_context(hooks.install(_judges, self._judge.has_card()))
                _watch_new_threads()
            _open.add(self._judge)
        _this_thread.judges = [*_judges(), self._judge]
        self._judge.is_open = True
        self._watcher.__enter__()
        return self._judge.report

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._watcher.__exit__(kind, error, traceback)
        self._judge.is_open = False
        with _lock:
            _open.remove(self._judge)
            if not _open:
                _installed.close()
        if error is not None:
            self._judge.report.record_error(error)


def _watch_new_threads() -> None:
    """A thread inherits the audits of the thread that starts it."""
    start, start_new_thread = threading.Thread.start, _thread.start_new_thread

    def start_watched(thread: threading.Thread) -> None:
        if judges := _judges():
            thread.run = functools.partial(_run_watched, judges, thread.run)  # type: ignore[method-assign]
        start(thread)

    def start_new_watched(function: Callable[..., Any], *arguments: Any) -> int:
        return start_new_thread(functools.partial(_run_watched, _judges(), function), *arguments)

    _installed.enter_context(replaced(threading.Thread, "start", start_watched))
    _installed.enter_context(replaced(_thread, "start_new_thread", start_new_watched))


def _run_watched(
    judges: list[Judge], run: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    _this_thread.judges = judges
    # Held here, since torch 2.4 crashes when it pops a mode that nothing else refers to.
    watchers = [Watcher(judge) for judge in judges]
    with ExitStack() as modes:
        for watcher in watchers:
            push_mode(watcher)  # entering the mode would set flags of the whole process
            modes.callback(pop_mode)
        try:
            run(*args, **kwargs)
        except Exception as error:
            for judge in _judges():
                judge.report.record_error(error)
            raise
        finally:
            if isinstance(thread := getattr(run, "__self__", None), threading.Thread):
                vars(thread).pop("run", None)  # or the thread would refer to itself
