"""Writes a graph of expressions as a few short statements, with the user's variable names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from gdl_kit.perf._compiler.language.nodes import in_order
from gdl_kit.perf._compiler.language.parts import unused_name

SUM, PRODUCT, SIGN, POWER, ATOM = 1, 2, 3, 4, 5
_WIDTH, _LINE = 76, 92  # of an expression and of a statement, before indentation
_DEPTH_CHANGE = {"(": 1, "[": 1, ")": -1, "]": -1}


@dataclass(eq=False)
class Code:
    """An expression: a template with a slot for each of its arguments.

    `binding` is the precedence of its outermost operator, from SUM (1) to ATOM (5). A slot may ask
    for a precedence: `{0:2}` is the first argument, in brackets if it binds less than a product.
    """

    template: str
    args: Sequence[Code] = ()
    binding: int = ATOM
    name: str | None = None  # the user's name for it; with one, it gets its own statement
    fallback: str = "value"  # its name if it needs a variable and the user gave it none


@dataclass
class _Text:
    text: str
    binding: int

    def __format__(self, needed: str) -> str:
        return f"({self.text})" if self.binding < int(needed or 0) else self.text


def write(result: Code, inputs: Sequence[Code], global_names: Sequence[str]) -> list[str]:
    """The statements that lead to `result`, and then `result` itself.

    `inputs` are variables that exist already. No new variable takes one of the `global_names`.
    """
    order = in_order(result)
    own_line = _choose_statements(order)
    reads: dict[Code, set[Code]] = {}
    last_read: dict[Code, int] = {}
    for step, code in enumerate(order):
        reads[code] = set().union(
            *({a} if a in own_line or not a.args else reads[a] for a in code.args)
        )
        if code in own_line or code is result:
            last_read.update(dict.fromkeys(reads[code], step))

    holders = {code.template: code for code in inputs}
    texts: dict[Code, _Text] = {}
    lines = []
    for step, code in enumerate(order):
        text = code.template.format(*(texts[arg] for arg in code.args))
        if code in own_line and code is not result:
            alive = [name for name, held in holders.items() if last_read.get(held, -1) > step]
            name = unused_name(code.name or code.fallback, [*global_names, *alive])
            holders[name] = code
            lines.append(f"{name} = {text}")
            texts[code] = _Text(name, ATOM)
        else:
            texts[code] = _Text(text, code.binding)
    return [_wrapped(line) for line in [*lines, *texts[result].text.split("\n")]]


def _wrapped(line: str) -> str:
    """A long call, with its arguments on lines of their own."""
    call = re.fullmatch(r"([^(]*\()(.+)\)", line)
    if len(line) <= _LINE or call is None:
        return line
    depths = list(accumulate(_DEPTH_CHANGE.get(char, 0) for char in call[2]))
    if min(depths) < 0:
        return line
    inside = call[2]
    if len(inside) > _LINE - 4:
        marked = (
            ",\n   " if (c, d) == (",", 0) else c for c, d in zip(inside, depths, strict=True)
        )
        inside = "".join(marked) + ","
    return f"{call[1]}\n    {inside}\n)"


def _choose_statements(order: list[Code]) -> set[Code]:
    uses = Counter(arg for code in order for arg in code.args)
    own_line = {code for code in order if code.args and (code.name or uses[code] > 1)}
    length: dict[Code, int] = {}

    def measure(code: Code) -> int:
        parts = (len(a.name or a.fallback) if a in own_line else length[a] for a in code.args)
        return len(code.template) + sum(part - 3 for part in parts)

    for code in order:
        inline = sorted(
            (a for a in code.args if a.args and a not in own_line), key=length.__getitem__
        )
        while inline and measure(code) > _WIDTH:
            own_line.add(inline.pop())
        length[code] = measure(code)
    return own_line
