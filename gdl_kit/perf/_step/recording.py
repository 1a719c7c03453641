"""Runs a step under torch's profiler."""

from __future__ import annotations

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit import device as devices

if TYPE_CHECKING:
    import torch

STEP = "gdl_kit.perf.step"
_CHATTER = re.compile(rb"(USDT|STAGE):\d{4}-|.*Memory block of unknown size")


def record(
    step: Callable[[], object], calls: int, device: torch.device, *, memory: bool = False
) -> Any:
    """The finished profiler, with `calls` calls of `step` as ranges named `STEP`.

    One more call goes first, outside any range. It pays for the profiler's start, and it makes
    what the next call frees: the profiler reports a release only if it saw the allocation.
    """
    import torch

    with _outside_audits(), _without_chatter(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Profiler clears events")
        with _new_profiler(device, memory) as profiler:
            step()
            devices.synchronize(device)
            for _ in range(calls):
                with torch.profiler.record_function(STEP):
                    step()
                devices.synchronize(device)
    return profiler


def _new_profiler(device: torch.device, memory: bool) -> Any:
    import torch

    try:
        activities = devices.profiler_activities(device)
        return torch.profiler.profile(activities=activities, profile_memory=memory)
    except TypeError:
        if device.type != "hpu":
            raise
    # Off its Kineto route, Gaudi's bridge hands torch None for HPU, which torch 2.13 refuses.
    host = devices.profiler_activities("cpu")
    return torch.profiler.profile(activities=host, profile_memory=memory)


def torch_events(profiler: Any) -> Any:
    """The profiler's event tree, less the events that belong to no operator.

    On its Kineto route, Gaudi's bridge reports the work of its own threads, with no id. torch files
    that under the caller's thread, where it would cut operators off from the step that ran them.
    """
    from torch.autograd.profiler_util import EventList

    events = profiler.events()
    kept = EventList([event for event in events if event.id != 0])
    if len(kept) == len(events):
        return events
    for event in kept:
        event.cpu_parent, event.cpu_children = None, []
    kept._build_tree()
    return kept


def export_trace(profiler: Any, path: Path) -> None:
    """Write a Chrome trace, with the card's events.

    `profiler.export_chrome_trace` hands on to the call below. From torch 2.13 it adds an argument
    that the override in Gaudi's bridge lacks, and so raises TypeError on release 1.24.2.
    """
    profiler.profiler.export_chrome_trace(str(path))


@contextmanager
def _outside_audits() -> Iterator[None]:
    """Under an audit, the profiler would see each operator twice, and some under another name."""
    from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode, _push_mode

    with ExitStack() as paused:
        while type(_get_current_dispatch_mode()).__module__.startswith("gdl_kit.gaudi."):
            paused.callback(_push_mode, _pop_mode())
        yield


@contextmanager
def _without_chatter() -> Iterator[None]:
    """Drop the profiler's native status lines, which Jupyter shows in red; pass on all others."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.writelines(line for line in held if not _CHATTER.match(line))
