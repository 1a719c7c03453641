"""Finds the user's line behind the running operator, through autograd and compiled graphs."""

import functools
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.nn import Module

from gdl_kit._internal.torch_private import next_node_number, running_node
from gdl_kit.gaudi._audit.sources import (
    NOWHERE,
    Owner,
    label,
    library_label,
    owner_of,
    owner_of_frame,
)

_NODES_KEPT = 50_000  # as many older ones are kept too
_OF_KIT = frozenset({Owner.KIT, Owner.KIT_REDUCTION, Owner.KIT_TRIP})
_WORTH_NAMING = _OF_KIT | {Owner.LIBRARY, Owner.LOADER, Owner.DGL}


class Step(NamedTuple):
    """A frame of the stack, or of the stack from which a compiled graph was traced."""

    owner: Owner
    filename: str = ""
    line: int = 0
    function: str = ""
    module: type | None = None  # the class of the module that this frame calls


class Site(NamedTuple):
    """The user's line, and what lies between it and the operator, innermost first."""

    location: str
    through: frozenset[Owner] = frozenset()
    calls: tuple[Step, ...] = ()  # the libraries' frames
    modules: tuple[type, ...] = ()
    enclosing: type | None = None  # the module whose code holds the user's line
    backward: bool = False

    @property
    def library(self) -> str:
        if not self.calls:
            return ""
        return f"{library_label(self.calls[0].filename)}:{self.calls[0].line}"

    @property
    def module(self) -> str:
        """Such as "GPSConv > GINEConv", outermost first."""
        names = [module.__name__ for module in reversed(self.modules)]
        if not names and self.enclosing is not None:
            return self.enclosing.__name__
        if len(names) > 3:
            names[1:-2] = ["..."]
        return " > ".join(names)


class Locator:
    """Serves one thread, since each thread numbers its autograd nodes from 0."""

    def __init__(self) -> None:
        self._label = functools.lru_cache(maxsize=1024)(label)
        self._shared = functools.lru_cache(maxsize=4096)(lambda site: site)
        self._sequence = next_node_number()
        self._forward: dict[int, Site] = {}
        self._older: dict[int, Site] = {}

    def follow_autograd(self) -> None:
        """Autograd makes an operator's node just before we see the operator: note its line."""
        sequence = next_node_number()
        if sequence == self._sequence:
            return
        self._sequence = sequence
        if len(self._forward) >= _NODES_KEPT:
            self._older, self._forward = self._forward, {}
        self._forward[sequence - 1] = self._shared(self.here())

    def here(self) -> Site:
        """The running operator's line. In a backward pass, that of the forward operator."""
        node = running_node()
        if node is None:
            return self.caller()
        number = node._sequence_nr()
        forward = self._forward.get(number) or self._older.get(number)
        # A hook, a custom backward() or a compiled graph may name a nearer line.
        site = self._first_of_users(_stack(), stop_at_autograd=forward is not None)
        if site.location == NOWHERE and forward is not None:
            site = forward._replace(through=forward.through | site.through)
        return site._replace(backward=True)

    def caller(self) -> Site:
        """The user's innermost line that is running now."""
        return self._first_of_users(_stack())

    def of_node(self, node: Any) -> Site:
        """The line that a graph's node came from, or else the one that called the graph."""
        site = self._first_of_users(_steps_of_node(node))
        return self.caller() if site.location == NOWHERE else site

    def _first_of_users(self, steps: Iterator[Step], stop_at_autograd: bool = False) -> Site:
        through: set[Owner] = set()
        calls: list[Step] = []
        modules: list[type] = []
        location, enclosing = NOWHERE, None
        for step in steps:
            if step.owner is Owner.USER:
                location = f"{self._label(step.filename)}:{step.line}"
                above = next((outer for outer in steps if outer.owner is not Owner.USER), step)
                enclosing = above.module
                break
            if step.owner is Owner.AUTOGRAD and stop_at_autograd:
                break
            # A model that the kit's training loop or profiler calls is judged like any other.
            if step.owner is Owner.KIT_TOOL and through & {Owner.MODULE_CALL, Owner.AUTOGRAD}:
                continue
            through.add(step.owner)
            if step.owner is Owner.DGL_ADAPTER:  # the program called DGL, and not the kit
                calls = [call for call in calls if call.owner not in _OF_KIT]
            if step.module is not None and step.module not in modules[-1:]:
                modules.append(step.module)
            elif step.owner in _WORTH_NAMING and step.function != "wrapper":
                calls.append(step)
        return Site(location, frozenset(through), tuple(calls), tuple(modules), enclosing)


def users_variables() -> Iterator[object]:
    """The values of the variables in each running function of the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if owner_of_frame(frame) is Owner.USER:
            yield from list(frame.f_locals.values())
        frame = frame.f_back


def is_in_server() -> bool:
    """Whether one of the kit's servers called the running code."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "gdl_kit.scale._batching" in modules


def _stack() -> Iterator[Step]:
    """The frames that matter, innermost first, with a graph's node replaced by its source."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        owner, code = owner_of_frame(frame), frame.f_code
        if owner is Owner.GRAPH_CODE or owner is Owner.GRAPH_INTERPRETER:
            node = _node_in(frame, owner)
            if node is not None and node.meta.get("stack_trace"):
                yield Step(Owner.GRAPH_CODE)
                yield from _steps_of_node(node)
        elif owner is Owner.MODULE_CALL:
            if code.co_name == "_call_impl":
                yield Step(owner, module=type(frame.f_locals["self"]))
        elif owner is not Owner.PLUMBING:
            yield Step(owner, code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name)
            # PyG's aggregations do some of their work before they call torch's Module.
            if code.co_name == "__call__" and isinstance(frame.f_locals.get("self"), Module):
                yield Step(Owner.MODULE_CALL, module=type(frame.f_locals["self"]))
        frame = frame.f_back


def _node_in(frame: FrameType, owner: Owner) -> Any:
    if owner is Owner.GRAPH_INTERPRETER:
        return frame.f_locals.get("n") if frame.f_code.co_name == "run_node" else None
    module = frame.f_locals.get("self")
    if not isinstance(module, torch.fx.GraphModule):
        return None
    nodes = vars(module).get("_gdl_kit_nodes")
    if nodes is None or nodes[0] is not frame.f_code:
        by_name = {node.name: node for node in module.graph.nodes}
        names = (re.match(r"\s*(\w*)", line) for line in module.code.split("\n"))
        by_line = {line: by_name.get(name[1]) for line, name in enumerate(names, 1) if name}
        nodes = vars(module)["_gdl_kit_nodes"] = (frame.f_code, by_line)
    return nodes[1].get(frame.f_lineno)


def _steps_of_node(node: Any) -> Iterator[Step]:
    """Dynamo keeps the modules apart from the frames, so the libraries' modules come first."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    for _, module in reversed(modules.values()):
        file = getattr(sys.modules.get(getattr(module, "__module__", "")), "__file__", None)
        if file is None or owner_of(file) is Owner.USER:
            break
        yield Step(Owner.MODULE_CALL, module=module)
    yield from _traced_steps(node.meta.get("stack_trace"))


@functools.lru_cache(maxsize=4096)
def _traced_steps(trace: str | None) -> tuple[Step, ...]:
    places = re.findall(r'File "(.*)", line (\d+)(?:, in (\S+))?', trace or "")
    return tuple(
        Step(owner_of(filename), filename, int(line), function)
        for filename, line, function in reversed(places)
    )
