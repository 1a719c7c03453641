"""Whole numbers that remember which constructor arguments they were worked out from.

That lets generated code say `heads * width` where the model did. The data set's own sizes are not
known at translation, so large primes stand in for them while shapes are checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn

from gdl_kit.perf._compiler.language.errors import mistake

OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "+": (operator.add, 1),
    "-": (operator.sub, 1),
    "*": (operator.mul, 2),
    "//": (operator.floordiv, 2),
    "/": (operator.truediv, 2),
    "**": (operator.pow, 4),
}


@dataclass(eq=False)
class Argument:
    """One argument of one layer's constructor. `given` is None for the data set's two sizes."""

    owner: Any
    name: str
    given: Any = None
    position: int = field(default_factory=count().__next__)


def _method(symbol: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def combine(own: Any, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        left, right = (other, own) if reflected else (own, other)
        value = OPERATORS[symbol][0](plain_number(left), plain_number(right))
        if isinstance(left, Unknown) or isinstance(right, Unknown):
            return Unknown(value, (symbol, left, right))
        return Known(value, (symbol, left, right)) if isinstance(value, int) else value

    return combine


class Known(int):
    """A size whose value is known at translation. `term` says how it was computed."""

    term: Any

    def __new__(cls, value: int, term: Any = None) -> Known:
        size = super().__new__(cls, value)
        size.term = value if term is None else term
        return size

    __add__, __radd__ = _method("+"), _method("+", True)
    __sub__, __rsub__ = _method("-"), _method("-", True)
    __mul__, __rmul__ = _method("*"), _method("*", True)
    __floordiv__ = _method("//")


class Unknown:
    """A size that depends on the data set. `value` is computed from the stand-in primes."""

    def __init__(self, value: float, term: Any) -> None:
        self.value, self.term = value, term

    __add__, __radd__ = _method("+"), _method("+", True)
    __sub__, __rsub__ = _method("-"), _method("-", True)
    __mul__, __rmul__ = _method("*"), _method("*", True)
    __truediv__, __rtruediv__ = _method("/"), _method("/", True)
    __floordiv__, __pow__ = _method("//"), _method("**")

    def _refuse(self, *_: object) -> NoReturn:
        raise mistake(
            f"{self} comes from the data set, which is not known at translation. It can size a "
            "layer and be used in arithmetic (write n ** 0.5 for a root), but Python cannot "
            "branch on it, loop over it or convert it."
        )

    __bool__ = __index__ = __float__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        def name(argument: Argument) -> str:
            return argument.name if argument.given is None else render(argument.given, name, 3)

        return render(self, name)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Unknown) and not isinstance(value, bool)


def plain_number(number: Any) -> Any:
    """The value as a Python int or float, by which sizes can be compared."""
    if isinstance(number, Unknown):
        return number.value
    return int(number) if isinstance(number, int) else float(number)


def as_argument(owner: object, name: str, given: Any) -> Any:
    """What a constructor receives in place of `given`."""
    if isinstance(given, Unknown):
        return Unknown(given.value, Argument(owner, name, given))
    if type(given) in (int, Known):
        return Known(int(given), Argument(owner, name, given))
    return given


def check_size(what: str, size: Any) -> None:
    if not is_number(size) or not isinstance(plain_number(size), int) or plain_number(size) < 1:
        raise mistake(f"{what} must be a whole number from 1, got {size!r}")


def render(number: Any, name: Callable[[Argument], str], within: int = 0) -> str:
    """Python source, in brackets if it binds less tightly than `within`."""
    term = getattr(number, "term", number)
    if isinstance(term, Argument):
        return name(term)
    if isinstance(term, tuple):
        symbol, left, right = term
        level = OPERATORS[symbol][1]
        first = render(left, name, level + 1 if symbol == "**" else level)
        text = f"{first} {symbol} {render(right, name, 3 if symbol == '**' else level + 1)}"
        if symbol == "**" and hasattr(right, "term"):
            text = f"{first} ** {render(right, name, 5)}"
        return f"({text})" if level < within else text
    text = repr(plain_number(term))
    if text.lstrip("-") in ("inf", "nan"):
        return f'float("{text}")'
    return f"({text})" if text.startswith("-") and within > 3 else text
