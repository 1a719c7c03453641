"""Splits shell text into commands and words, keeping their places, which `shlex` loses."""

import re
from collections.abc import Iterator
from typing import NamedTuple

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
