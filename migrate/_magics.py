"""Masks IPython's syntax with Python of the same length.

Offsets in the masked text are therefore offsets in the cell. Edits are applied to the original
text, so the magics never need to be restored.
"""

import re
from typing import NamedTuple

from migrate import _limits as limits

_CELL_MAGIC = re.compile(r"\s*(%%(\w*).*)")
_RUNS_PYTHON = {"time", "timeit", "capture", "prun"}
_TIMER = re.compile(r"%time(it)? +(?=[\w(\[])")
_PLAIN_MAGIC = re.compile(r"^([ \t]*)([!%](?:\\\r?\n|[^\n])*\n?)", re.MULTILINE)
_AUTOMAGIC = re.compile(r"\s*(pip|conda|mamba|cd|ls|run|env|matplotlib|load_ext) .*\s*")


class Magic(NamedTuple):
    """Text that is not Python, and its offset in the cell."""

    start: int
    text: str


def mask_plain(source: str) -> tuple[str, list[Magic]] | None:
    """Mask each line that starts with ! or %. The caller must check that those are magics.

    This takes linear time, and saves loading IPython for most notebooks.
    """
    if _CELL_MAGIC.match(source[:1000]) or "%time" in source:
        return None
    source = source.replace("\\\r\n", " \\\n")
    magics = [Magic(found.start(2), found[2]) for found in _PLAIN_MAGIC.finditer(source + "\n")]
    python = _PLAIN_MAGIC.sub(lambda found: f"{found[1]}0{_blank(found[2][1:])}", source)
    return (python, magics) if magics else None


def mask(source: str, *, open_timers: bool) -> tuple[str, list[Magic]]:
    """Mask the magics that IPython's own parser finds.

    With `open_timers`, the statement after `%time` or `%timeit` stays visible as Python.
    """
    if _AUTOMAGIC.fullmatch(source):
        return _blank(source), [Magic(0, source)]
    magics = []
    if header := _CELL_MAGIC.match(source):
        if header[2] not in _RUNS_PYTHON:
            return _blank(source), [Magic(0, source)]
        magics.append(Magic(header.start(1), header[1]))
        source = _blank(header[0]) + source[header.end() :]

    from IPython.core import inputtransformer2 as ipython  # slow, and most cells never need it

    finders = ipython.TransformerManager().token_transformers
    source = source.replace("\\\r\n", " \\\n")  # IPython sees a continuation only before \n
    lines = [line + "\n" for line in source.split("\n")]
    for passes in range(len(lines) + 1):
        if passes * len(source) > limits.RESCANNED_CHARACTERS:
            raise SyntaxError("too many magics for a cell of this length; split it")
        tokens = ipython.make_tokens_by_line(lines)
        found = [match for finder in finders if (match := finder.find(tokens))]
        if not found:
            break
        first = min(found, key=lambda match: match.sortby())
        row, column = first.start_line, first.start_col
        last = ipython.find_end_of_continued_line(lines, row)
        before, text = lines[row][:column], "".join(lines[row : last + 1])[column:]
        start = sum(map(len, lines[:row])) + column
        if open_timers and (timer := _TIMER.match(text)):
            filler = "" if before.strip() else "0;"  # keeps the line's indentation
            hidden = filler.ljust(timer.end()) + text[timer.end() :]
            text = timer[0]
        else:
            hidden = "0" + _blank(text[1:])
        magics.append(Magic(start, text))
        lines[row : last + 1] = [line + "\n" for line in (before + hidden).split("\n")[:-1]]
    return "".join(lines)[:-1], magics


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
