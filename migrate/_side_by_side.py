"""A result as a two-column diff, for Jupyter."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TYPE_CHECKING

from migrate._terminal import printable

if TYPE_CHECKING:
    from migrate._result import Result

# Styles are inline, because Jupyter drops style sheets from an untrusted notebook, and tints are
# translucent, to suit light and dark themes.
_TINTS = {"-": "213, 94, 0", "+": "0, 158, 115"}
_CELL = "text-align: left; vertical-align: top; padding: 1px 6px; border: none"
_CODE = "white-space: pre-wrap; overflow-wrap: anywhere; background: none; padding: 0"
_LONGEST_COMPARED = 1000  # characters; comparing words takes quadratic time


class SideBySide:
    """Shows as a table in Jupyter, and as a unified diff where there is no HTML."""

    def __init__(
        self, result: Result, cells: dict[int | None, tuple[list[str], list[str]]], context: int
    ) -> None:
        self._result, self._cells, self._context = result, cells, context

    def __repr__(self) -> str:
        lines = self._result.diff(self._context).replace("\r\n", "\n").split("\n")
        return "\n".join(map(printable, lines)) + repr(self._result)

    def _repr_html_(self) -> str:
        result = self._result
        title = f"<p><b>{_escape(result.path or '<source>')}</b>: {result.status}</p>"
        rows = "".join(self._rows())
        table = _table(rows) if rows else ""
        unseen = [change for change in result.changes if change.line is None]
        items = "".join(f"<li>{_escape(found)}</li>" for found in (*unseen, *result.warnings))
        notes = f'<ul style="margin-top: 1em">{items}</ul>' if items else ""
        # The classes keep MathJax from reading a user's dollar signs as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{table}{notes}</div>'

    def _rows(self) -> Iterator[str]:
        for number, (old, new) in self._cells.items():
            for group in SequenceMatcher(None, old, new).get_grouped_opcodes(self._context):
                place = f"{f'cell {number}, ' if number else ''}line {group[0][1] + 1}"
                style = f"{_CELL}; background-color: rgba(128, 128, 128, 0.18)"
                yield f'<tr><td colspan="4" style="{style}">{place}</td></tr>'
                for kind, old_start, old_end, new_start, new_end in group:
                    for i, j in _pairs(
                        old, new, range(old_start, old_end), range(new_start, new_end)
                    ):
                        before = "" if i is None else old[i].rstrip("\r\n")
                        after = "" if j is None else new[j].rstrip("\r\n")
                        left, right = _marked(before, after)
                        signs = ("", "") if kind == "equal" else ("-", "+")
                        sides = _side(i, signs[0], left) + _side(j, signs[1], right)
                        yield f'<tr style="background: none">{sides}</tr>'


def _table(rows: str) -> str:
    return (
        '<table style="width: 100%; table-layout: fixed; border-collapse: collapse; margin: 0">'
        + '<col style="width: 4.5em"><col>' * 2
        + f'<tr><th colspan="2" style="{_CELL}">Before</th>'
        + f'<th colspan="2" style="{_CELL}">After</th></tr>{rows}</table>'
    )


def _pairs(
    old: list[str], new: list[str], before: range, after: range
) -> Iterator[tuple[int | None, int | None]]:
    """The old and new line numbers for each row of a changed block.

    Added lines go above or below the others, whichever puts more similar lines side by side.
    """
    added = len(after) - len(before)
    if before and added > 0:
        first = _tokens(old[before[0]])
        top, bottom = (
            SequenceMatcher(None, first, _tokens(new[after[k]])).quick_ratio() for k in (0, added)
        )
        if bottom > top:
            yield from ((None, j) for j in after[:added])
            after = after[added:]
    yield from zip_longest(before, after)


def _side(index: int | None, sign: str, code: str) -> str:
    if index is None:
        return f'<td colspan="2" style="{_CELL}"></td>'
    style = _CELL + (f"; background-color: rgba({_TINTS[sign]}, 0.13)" if sign else "")
    return (
        f'<td style="{style}; opacity: 0.75">{index + 1} {sign}</td>'
        f'<td style="{style}"><code style="{_CODE}">{code}</code></td>'
    )


def _marked(before: str, after: str) -> tuple[str, str]:
    """Both lines as HTML, with the words that differ picked out if the lines are alike."""
    if before == after or max(len(before), len(after)) > _LONGEST_COMPARED:
        return _escape(before), _escape(after)
    old, new = _tokens(before), _tokens(after)
    matcher = SequenceMatcher(None, old, new)
    if matcher.ratio() < 0.4:
        return _escape(before), _escape(after)
    left = right = ""
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        left += _words(old[old_start:old_end], "" if kind == "equal" else "-")
        right += _words(new[new_start:new_end], "" if kind == "equal" else "+")
    return left, right


def _tokens(line: str) -> list[str]:
    return re.findall(r"\w+|\W", line)


def _words(words: list[str], sign: str) -> str:
    text = _escape("".join(words))
    if text and sign:
        return f'<span style="background-color: rgba({_TINTS[sign]}, 0.3)">{text}</span>'
    return text


def _escape(text: object) -> str:
    return html.escape(printable(text))
