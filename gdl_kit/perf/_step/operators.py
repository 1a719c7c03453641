"""Turns the profiler's event tree into self time by phase, category and operator."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gdl_kit.perf._step import categories
from gdl_kit.perf._step.recording import STEP
from gdl_kit.perf._step.result import OperatorTime

PYTHON = "(Python)"
AUTOGRAD = "(autograd engine)"
# A range named PRIMITIVE + "category::label" categorises its operators and their backward.
PRIMITIVE = "gdl_kit.perf::"

_ENGINE = "autograd::engine::evaluate_function"
_BUILT_IN_NODE = re.compile(r"\w+Backward\d+|torch::autograd::\w+")
_USER_SCOPE = 7  # at::RecordScope of a record_function range


class _Key(NamedTuple):
    phase: str
    category: str
    operator: str


def operator_times(events: Sequence[Any]) -> tuple[str, tuple[OperatorTime, ...]]:
    """Which clock was read, "device" or "host", and each operator's mean cost in one step."""
    on_host = [event for event in events if event.device_type.name == "CPU"]
    steps = [event for event in on_host if event.name == STEP]
    adopted = _adopt_backward_threads(on_host, steps)
    origins = _forward_categories(on_host)
    visits = [visit for step in steps for visit in _walk(step, adopted, origins)]
    clock = "device" if any(_device_us(event) for _, event in visits) else "host"

    micros: dict[_Key, float] = defaultdict(float)
    calls: dict[_Key, int] = defaultdict(int)
    for key, event in visits:
        waited = sum(child.time_range.elapsed_us() for child in adopted.get(id(event), ()))
        host_us = max(event.self_cpu_time_total - waited, 0)
        micros[key] += _device_us(event) if clock == "device" else host_us
        if not _BUILT_IN_NODE.fullmatch(event.name):  # a node is counted by its engine event
            calls[key] += 1
    rows = (
        OperatorTime(*key, calls=calls[key] / len(steps), time_ms=micros[key] / 1e3 / len(steps))
        for key in micros
    )
    return clock, tuple(sorted(rows, key=lambda row: -row.time_ms))


def _adopt_backward_threads(events: Sequence[Any], steps: Sequence[Any]) -> dict[int, list[Any]]:
    """Backward events by the id of the event that waited for them.

    On an accelerator autograd has its own thread, whose events have no parent. Unless they are
    given one, their time counts again as the waiting caller's self time.
    """
    adopted = defaultdict(list)
    for event in events:
        if event.cpu_parent is None and event.name.startswith(_ENGINE):
            waiter = enclosing(steps, event.time_range.start, event.time_range.end)
            if waiter:
                adopted[id(waiter[-1])].append(event)
    return adopted


def enclosing(roots: Sequence[Any], start: float, end: float) -> list[Any]:
    """The events that span an interval, outermost first."""
    chain = []
    while around := [e for e in roots if e.time_range.start <= start and end <= e.time_range.end]:
        chain.append(around[0])
        roots = around[0].cpu_children
    return chain


def _forward_categories(events: Sequence[Any]) -> dict[int, str | None]:
    """By autograd's sequence number, the category of the primitive that made each node."""
    found: dict[int, str | None] = {}
    # An operator that makes no node also reports the next number, so the last to report it made it.
    for event in sorted(events, key=lambda event: event.time_range.start):
        if event.sequence_nr >= 0:
            names, outer = [], event
            while outer is not None:
                names.append(outer.name)
                outer = outer.cpu_parent
            if not any(name.startswith(_ENGINE) for name in names):
                ranges = (name.split("::")[1] for name in names if name.startswith(PRIMITIVE))
                found[event.sequence_nr] = next(ranges, None)
    return found


def _walk(
    step: Any, adopted: dict[int, list[Any]], origins: dict[int, str | None]
) -> Iterator[tuple[_Key, Any]]:
    pending = [(step, _Key("forward", categories.OVERHEAD, PYTHON))]
    while pending:
        event, caller = pending.pop()
        key = _classify(event, caller)
        yield key, event
        if key.operator == AUTOGRAD:
            inherited = caller.category if caller.operator == AUTOGRAD else categories.OVERHEAD
            key = key._replace(category=origins.get(event.sequence_nr) or inherited)
        pending += [(child, key) for child in (*event.cpu_children, *adopted.get(id(event), ()))]


def _classify(event: Any, caller: _Key) -> _Key:
    name = event.name
    if name == STEP:
        return caller
    if name.startswith(PRIMITIVE):
        return _Key(caller.phase, *name.split("::")[1:])
    if name.startswith(_ENGINE) or _BUILT_IN_NODE.fullmatch(name):
        return _Key("backward", categories.OVERHEAD, AUTOGRAD)
    if name.startswith(("Optimizer.step#", "Optimizer.zero_grad#")):
        return _Key("optimizer", categories.OPTIMIZER, name.partition("#")[2])
    if caller.phase == "optimizer":
        # An update runs without autograd. What autograd records here is `step(closure)`'s model.
        if event.sequence_nr < 0:
            return _Key("optimizer", categories.OPTIMIZER, name)
        return _Key("forward", categories.categorize(name), name)
    category = categories.categorize_within(name, caller.category)
    if category == categories.OTHER and event.scope == _USER_SCOPE:
        category = categories.OVERHEAD
    return _Key(caller.phase, category, name)


def _device_us(event: Any) -> float:
    # The profiler repeats a range on the device, where it spans other operators' kernels. Skip it.
    mirror = event.name if event.scope == _USER_SCOPE else None
    return sum(kernel.duration for kernel in event.kernels if kernel.name != mirror)
