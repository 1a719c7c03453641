"""Finds the code that a `# migrate: ignore` comment exempts from edits and warnings."""

import io
import re
import tokenize
from collections.abc import Iterator, Sequence

from migrate._magics import Magic

MARKER = re.compile(r"#[ \t]*migrate:[ \t]*ignore(?![\w-])")
_SHELL_LINE = re.compile(r"(?:\\\r?\n|[^\n])+")


def exempt_lines(python: str, magics: Sequence[Magic]) -> Iterator[tuple[int, int]]:
    """The first and last line of each marked statement.

    The whole statement is exempt, because rewriting a part of it could break it.
    """
    first = None
    marked = False
    try:
        for token in tokenize.generate_tokens(io.StringIO(python).readline):
            if token.type == tokenize.COMMENT:
                marked |= first is not None and bool(MARKER.search(token.string))
            elif token.type == tokenize.NEWLINE:
                if marked and first:
                    yield first, token.start[0]
                first, marked = None, False
            elif first is None and token.string.strip():
                first = token.start[0]
    except (tokenize.TokenError, SyntaxError):
        pass  # what follows does not parse, and so is not edited either
    row, counted = 1, 0
    for magic in sorted(magics):
        for line in _SHELL_LINE.finditer(magic.text):
            if MARKER.search(line[0]):
                start = magic.start + line.start()
                row, counted = row + python.count("\n", counted, start), start
                yield row, row + line[0].count("\n")
