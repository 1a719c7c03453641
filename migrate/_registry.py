"""Where rules register themselves."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from migrate._cell import Note

_Check = TypeVar("_Check", bound=Callable[..., Iterable[Note]])


class Stage(IntEnum):
    """When a whole-file rule runs. Each sees the edits of node rules and of earlier stages."""

    TESTS = 1  # tests for CUDA, which depend on whether the code that they guard was rewritten
    PLACE = 2  # the moves that --place adds
    RESULTS = 3  # moves back to the host
    MODE = 4  # the line that selects eager mode
    IMPORTS = 5  # the other set-up lines
    COMPILE = 6  # compilation, and edits that must not affect where the set-up lines go
    REVIEW = 7  # warnings about what is left


@dataclass(frozen=True)
class Rule:
    name: str
    check: Callable[..., Iterable[Note]]
    on: tuple[type[ast.AST], ...]
    stage: Stage | None
    advisory: bool


RULES: dict[str, Rule] = {}


def rule(name: str, *, on: Any, advisory: bool = False) -> Callable[[_Check], _Check]:
    """Register a generator of edits and notes.

    Args:
        on: node types, for `check(node, cell)`; or a `Stage`, for one `check(program)` per file.
        advisory: its notes need no action, so they do not make a file "needs-a-look".
    """

    def register(check: _Check) -> _Check:
        if name in RULES:
            raise ValueError(f"two rules are called {name!r}")
        if isinstance(on, Stage):
            RULES[name] = Rule(name, check, (), on, advisory)
        else:
            RULES[name] = Rule(name, check, on if isinstance(on, tuple) else (on,), None, advisory)
        return check

    return register
