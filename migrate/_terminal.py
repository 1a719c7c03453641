"""Text for a terminal: colours, and escapes for the control characters in users' text."""

import os
import re
import shlex
from typing import TextIO

# Control characters, the marks that reorder text, and the surrogates of undecodable names.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"+": "32", "-": "31", "@": "36"}


def printable(text: object) -> str:
    """The text as one line, with each control character escaped, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def quoted(path: os.PathLike[str]) -> str:
    """A path as one word of a shell command."""
    name = os.fspath(path)
    return shlex.quote(printable(f"./{name}" if name.startswith("-") else name))


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def show_diff(diff: str, stream: TextIO) -> None:
    """Print a diff, coloured on a terminal. A pipe gets the line ends and form feeds too.

    `patch` needs those unchanged.
    """
    wanted = is_terminal(stream) or os.environ.get("FORCE_COLOR", "0") not in ("", "0")
    coloured = wanted and not os.environ.get("NO_COLOR")
    for line in diff.split("\n")[:-1]:
        text = line.removesuffix("\r")
        if stream.isatty() or coloured:
            shown = printable(text)
        else:
            shown = "\f".join(map(printable, text.split("\f"))) + line[len(text) :]
        code = "1" if text.startswith(("--- ", "+++ ")) else _COLOURS.get(text[:1])
        stream.write(f"\x1b[{code}m{shown}\x1b[0m\n" if coloured and code else shown + "\n")
