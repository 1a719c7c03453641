"""Notes on GPUs in a notebook's outputs, Markdown and metadata: one for each, with no edit."""

import re
from collections.abc import Iterator
from typing import Any

from migrate._documents import Notebook
from migrate._result import Finding

NAMES = {"stale-output", "gpu-advice", "gpu-metadata", "other-language"}

_IN_OUTPUT = re.compile(r"(?<![a-z])(?:cuda|cudnn|nvidia)(?![a-z])|[+/]cu\d{2,3}\b")
_IN_PROSE = re.compile(r"\b(?:gpus?|cuda|nvidia)\b")


def notes(notebook: Notebook, *, outputs_stay: bool) -> Iterator[Finding]:
    cells = list(enumerate(notebook.cells, start=1))
    stale = [n for n, cell in cells if outputs_stay and any(map(_names_cuda, _output_texts(cell)))]
    if stale:
        message = (
            f"saved outputs{_and_others(stale)} name CUDA and are stale on Gaudi; run the notebook "
            "again, or migrate with --clear-outputs"
        )
        yield Finding("stale-output", stale[0], None, message)
    advice = [
        number
        for number, cell in cells
        if cell["cell_type"] == "markdown" and _IN_PROSE.search(_text(cell.get("source")).lower())
    ]
    if advice:
        message = f"the text{_and_others(advice)} speaks of GPUs; check that it holds on Gaudi"
        yield Finding("gpu-advice", advice[0], None, message)
    if notebook.metadata.get("accelerator") == "GPU":
        message = 'the metadata says "accelerator": "GPU", which only Colab reads; it can stay'
        yield Finding("gpu-metadata", None, None, message)


def _and_others(numbers: list[int]) -> str:
    others = len(numbers) - 1
    if others == 0:
        return ""
    noun = "cell" if others == 1 else "cells"
    return f" here and in {others} more {noun}"


def _names_cuda(text: str) -> bool:
    text = text.lower()
    # The plain searches are many times faster on a long log, and nearly always settle it.
    hinted = any(word in text for word in ("cud", "nvidia", "+cu", "/cu"))
    return hinted and bool(_IN_OUTPUT.search(text))


def _output_texts(cell: dict[str, Any]) -> Iterator[str]:
    """The text of a cell's outputs. Images are skipped, since base64 may spell any short word."""
    outputs = cell.get("outputs")
    for output in outputs if isinstance(outputs, list) else []:
        if isinstance(output, dict):
            yield from (_text(output.get(key)) for key in ("text", "evalue"))
            if isinstance(data := output.get("data"), dict):
                yield _text(data.get("text/plain"))


def _text(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return "".join(part for part in parts if isinstance(part, str))
