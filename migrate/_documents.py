"""Turns a file's bytes into code cells, and edits of those cells back into bytes."""

import codecs
import json
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from migrate import _json_spans as spans
from migrate import _limits as limits
from migrate._errors import MigrateError
from migrate._json_spans import Splice

BOM = "\ufeff"
_CELL_TYPES = ("code", "markdown", "raw", "heading", "html")  # the last two: nbformat 3
_KERNELS = {"ir": "R", "julia": "Julia", "bash": "Bash"}  # for metadata that names no language
_WIDE_BOMS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Document:
    """A script, treated as a single cell whose number is None."""

    def __init__(self, text: str, encoding: str = "utf-8") -> None:
        self.encoding = encoding
        self.bom = BOM if text.startswith(BOM) else ""
        self.text = text.removeprefix(BOM)
        self.language = "python"
        self.sources: dict[int | None, str] = {None: self.text}

    def render(self, splices: Mapping[int | None, Sequence[Splice]]) -> str:
        return self.bom + spans.apply(self.text, splices.get(None, []))


class Notebook(Document):
    """A notebook. Its code cells are numbered from 1, counting cells of every type."""

    def __init__(self, text: str, encoding: str) -> None:
        super().__init__(text, encoding)
        try:
            notebook = json.loads(self.text)
        except ValueError as error:
            merging = "\n<<<<<<< " in self.text
            cause = "it holds Git conflict markers" if merging else "cut short or edited by hand?"
            raise MigrateError(f"not valid JSON ({cause}): {error}") from None
        if not isinstance(notebook, dict) or not {"cells", "worksheets"} & notebook.keys():
            raise MigrateError("JSON, but not a notebook: it has no list of cells")
        self._old_format = "cells" not in notebook
        self._source_key = "input" if self._old_format else "source"
        metadata = notebook.get("metadata")
        self.metadata: dict[str, Any] = metadata if isinstance(metadata, dict) else {}
        self.language = _language(self.metadata)
        self._cleared: set[int] = set()
        sheets = notebook["worksheets"] if self._old_format else [notebook]
        self.cells = cells = [
            c for s in _objects(sheets, "worksheets") for c in _objects(s.get("cells"), "cells")
        ]
        if len(cells) > limits.CELLS:
            raise MigrateError(f"more cells than the limit of {limits.CELLS:,}")
        for number, cell in enumerate(cells, start=1):
            if (kind := cell.get("cell_type")) not in _CELL_TYPES:
                raise MigrateError(f"cell {number} has the unknown cell_type {kind!r}")
        self.sources = {
            number: self._source(cell, number)
            for number, cell in enumerate(cells, start=1)
            if cell.get("cell_type") == "code"
        }

    def _source(self, cell: dict[str, Any], number: int) -> str:
        source = cell.get(self._source_key)
        if isinstance(source, str):
            return source
        if not isinstance(source, list) or not all(isinstance(line, str) for line in source):
            raise MigrateError(f"cell {number} has no text under {self._source_key!r}")
        if self._old_format and len(source) > 1 and not source[0].endswith("\n"):
            raise MigrateError("a very old notebook format: open and save it in Jupyter first")
        return "".join(source)

    def clear_outputs(self) -> int:
        """Make `render` drop outputs and execution counts. Return how many cells have any."""
        self._cleared = {
            number
            for number, cell in enumerate(self.cells, start=1)
            if cell.get("outputs") or cell.get("execution_count") is not None
        }
        return len(self._cleared)

    def _clearing(self, number: int, start: int) -> Iterator[Splice]:
        for key, empty in (("outputs", "[]"), ("execution_count", "null")):
            if key in self.cells[number - 1]:
                yield *spans.members(self.text, start)[key], empty

    def render(self, splices: Mapping[int | None, Sequence[Splice]]) -> str:
        if not splices and not self._cleared:
            return self.bom + self.text
        text = self.text
        sheets = [spans.skip_gap(text, 0)]
        if self._old_format:
            sheets = [a for a, _ in spans.items(text, spans.member(text, sheets[0], "worksheets"))]
        cells = (a for s in sheets for a, _ in spans.items(text, spans.member(text, s, "cells")))
        encoded: list[Splice] = []
        for number, start in enumerate(cells, start=1):
            if number in splices:
                source = spans.member(text, start, self._source_key)
                encoded += spans.encode_splices(text, source, splices[number])
            if number in self._cleared:
                encoded += self._clearing(number, start)
        return self.bom + spans.apply(text, sorted(encoded, key=lambda splice: splice[:2]))


def read_document(data: bytes, *, is_notebook: bool) -> Document:
    encoding = _WIDE_BOMS.get(data[:2], "utf-8")
    if encoding == "utf-8" and b"\0" in data:
        raise MigrateError("binary data, not text")
    try:
        if encoding == "utf-8" and not is_notebook:
            declared = tokenize.detect_encoding(iter(data.splitlines(True)).__next__)[0]
            encoding = declared.removesuffix("-sig")  # the BOM stays in the text
        text = data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise MigrateError(f"not readable as {encoding} text ({error}); save it as UTF-8") from None
    if text.encode(encoding) != data:
        raise MigrateError(f"rewriting it as {encoding} would change other bytes; save it as UTF-8")
    opening = text[:200].lstrip(BOM).lstrip().lower()
    if opening.startswith("version https://git-lfs"):
        raise MigrateError("a Git LFS pointer, not the file itself; run `git lfs pull`")
    if opening.startswith(("<!doctype", "<html")):
        raise MigrateError("a saved HTML page; download the raw file instead")
    if is_notebook and not text.strip():
        raise MigrateError("the file is empty")
    return Notebook(text, encoding) if is_notebook else Document(text, encoding)


def _objects(value: object, what: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise MigrateError(f"not a valid notebook: {what!r} should be a list of objects")
    return value


def _language(metadata: dict[str, Any]) -> str:
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        entry = metadata.get(section)
        if isinstance(entry, dict) and entry.get(key):
            name = str(entry[key])
            return "python" if "python" in name.lower() else name
    kernel = metadata.get("kernelspec")
    name = str(kernel.get("name")) if isinstance(kernel, dict) else ""
    return _KERNELS.get(name.partition("-")[0], "python")
