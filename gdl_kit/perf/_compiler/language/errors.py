"""The error for a mistake in a model, and how the line of the user's code is found."""

import linecache
import sys
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_HERE = str(Path(__file__).parent)


class Place(NamedTuple):
    file: str
    line: int


class ModelError(ValueError):
    """A mistake in a model. `file` and `line` say where."""

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, reason: str, file: str = "", line: int = 0) -> None:
        source = linecache.getline(file, line).strip() if file else ""
        message = reason
        if line:
            message = f"{file}, line {line}: {reason}"
        elif file:
            message = f"{file}: {reason}"
        super().__init__(f"{message}\n    {source}" if source else message)
        self.reason, self.file, self.line = reason, file, line


def user_frame() -> FrameType:
    """The innermost caller that is not part of the language."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_HERE):
        frame = frame.f_back
    return frame


def user_place() -> Place:
    frame = user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def mistake(reason: str) -> ModelError:
    """An error that points at the line of the user's code that is running."""
    return ModelError(reason, *user_place())
