"""Reads the file to run, with migrate's reader, so that both count cells alike."""

import json
from dataclasses import dataclass
from pathlib import Path


class UsageError(Exception):
    """The dry run cannot start; the message says why."""


@dataclass(frozen=True)
class Cell:
    number: int
    source: str
    may_raise: bool


@dataclass(frozen=True)
class Program:
    """A script has `source`, and a notebook has `cells`."""

    source: str | None
    cells: tuple[Cell, ...] = ()


def read_program(path: Path) -> Program:
    from migrate import MigrateError
    from migrate._for_kit import read_document

    if not path.is_file():
        problem = "not a file; name one script or notebook" if path.exists() else "no such file"
        raise UsageError(f"{path}: {problem}")
    data = path.read_bytes()
    # Browsers save a notebook as NAME.ipynb.txt or NAME.json.
    renamed = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b'"nbformat"' in data
    is_notebook = path.suffix.lower() == ".ipynb" or renamed
    try:
        document = read_document(data, is_notebook=is_notebook)
    except MigrateError as error:
        raise UsageError(f"{path}: {error}") from None
    if not is_notebook:
        return Program(document.text)
    if document.language != "python":
        raise UsageError(f"{path}: its kernel runs {document.language}, and a dry run needs Python")

    notebook = json.loads(document.text)
    sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
    cells = []
    for number, cell in enumerate((c for sheet in sheets for c in sheet["cells"]), start=1):
        source = document.sources.get(number, "").replace("\r\n", "\n").replace("\r", "\n")
        metadata = cell.get("metadata")
        tags = metadata.get("tags") if isinstance(metadata, dict) else None
        if source.strip():
            cells.append(
                Cell(number, source, isinstance(tags, list) and "raises-exception" in tags)
            )
    return Program(None, tuple(cells))
