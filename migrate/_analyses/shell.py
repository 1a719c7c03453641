"""Reads shell lines. Unlike `shlex`, it keeps the position of each command and word."""

import re
from collections.abc import Iterator
from typing import NamedTuple

TRY_HL_SMI = "hl-smi 2>/dev/null || "
PLAIN_NVIDIA_SMI = re.compile(
    rf"! *(?P<either>{re.escape(TRY_HL_SMI)})?(?P<call>nvidia-smi( -L)?)\s*"
)

_TOKEN = re.compile(
    r"""
      (?P<gap> [ \t]+ | \\\r?\n | \#[^\r\n]* )
    | (?P<end> && | \|\| | [;|\r\n] )
    | (?P<word> (?: "[^"\n]*" | '[^'\n]*' | \$\([^\n]*\) | \{[^{}\n]*\} | \\[^\r\n]
                  | >& | &(?!&) | [^\s;|&\\] )+ )
    """,
    re.VERBOSE,
)


class Word(NamedTuple):
    start: int
    end: int
    text: str

    @property
    def bare(self) -> str:
        return self.text.strip("\"'")


def commands(text: str) -> Iterator[list[Word]]:
    words: list[Word] = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "word":
            words.append(Word(token.start(), token.end(), token[0]))
        elif token.lastgroup == "end" and words:
            yield words
            words = []
    if words:
        yield words
