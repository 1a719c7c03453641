"""Keeps a program from installing or removing packages, at the moment that it tries to."""

import functools
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

_CHANGES = {
    r"pip[\d.]*|pipx": "install uninstall",
    r"uv": "install uninstall add remove sync",
    r"conda|mamba|micromamba": "install uninstall remove update upgrade create",
    r"apt|apt-get|aptitude|yum|dnf|apk|brew": "install add remove purge update upgrade",
    r"poetry|pipenv": "install add remove update",
    r"setup\.py": "install develop",
}
_WRAPPER = re.compile(r"sudo|env|time|nohup|xargs|command|exec|timeout|\w+=.*|-.*|\d+[smh]?")
_PYTHON = re.compile(r"python[\d.]*|\$.*|\{.*\}")
_KEYWORDS = re.compile(r"\s*(?:(?:if|then|elif|else|do|while|until|!|\{)\s+)*")
# One simple command: a run of quoted text, substitutions, redirections and plain characters.
_SHELL = re.compile(
    r"""(?<!\S)\#[^\n]*
    | (?P<command>(?:
        <<-?\s*['"]?(?P<end>\w+)['"]?.*?\n\s*(?P=end)(?=\n|\Z)
        | \\. | '[^']*' | "(?:\\.|[^"\\])*" | `[^`]*` | \$\((?:[^()]|\([^()]*\))*\)
        | [<>]& | &> | (?<=\S)\# | [^;&|()\n\#]
    )+)""",
    re.VERBOSE | re.DOTALL,
)


class Installs:
    def __init__(self, on_skip: Callable[[str], None]) -> None:
        self._on_skip = on_skip

    def remove_from(self, script: str) -> str:
        """Shell text in which `true` stands for each install; the other commands stay."""

        def replace(match: re.Match[str]) -> str:
            text = match["command"] or ""
            keywords = _KEYWORDS.match(text)
            start = keywords.end() if keywords else 0
            command = re.sub(r"\s*\\\n\s*", " ", text[start:]).strip()
            if not is_install(_words(command)):
                return match[0]
            self._on_skip(command)
            return f"{text[:start]}true "

        return _SHELL.sub(replace, script)

    def intercept(self) -> None:
        """Cover `os.system` and `subprocess`, on which `os.popen` and asyncio are built."""
        system, popen = os.system, subprocess.Popen.__init__

        @functools.wraps(system)
        def guarded_system(command: Any) -> int:
            return system(self.remove_from(os.fsdecode(command)))

        @functools.wraps(popen)
        def guarded_popen(process: Any, args: Any, *rest: Any, **options: Any) -> None:
            single = isinstance(args, str | bytes | os.PathLike)
            given = [args] if single else list(args)
            words = [os.fsdecode(word) for word in given]
            if words and options.get("shell"):
                given[0] = self.remove_from(words[0])
            elif is_install(words):
                self._on_skip(shlex.join(words))
                given = ["true"]
                options.pop("executable", None)
            popen(process, given[0] if single else given, *rest, **options)

        os.system = guarded_system
        subprocess.Popen.__init__ = guarded_popen  # type: ignore[method-assign,assignment]


def is_install(words: Sequence[str]) -> bool:
    for position, word in enumerate(words):
        name, rest = os.path.basename(word), words[position + 1 :]
        for tool, verbs in _CHANGES.items():
            if re.fullmatch(tool, name):
                return any(verb in rest for verb in verbs.split())
        if name in ("sh", "bash", "zsh") and len(rest) > 1 and re.fullmatch(r"-\w*c", rest[0]):
            found: list[str] = []
            Installs(found.append).remove_from(rest[1])
            return bool(found)
        if not (_WRAPPER.fullmatch(word) or _PYTHON.fullmatch(name) or word.startswith("$")):
            break
    return False


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()
