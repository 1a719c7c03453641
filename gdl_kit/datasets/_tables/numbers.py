"""Reads columns of text as numbers with a decimal point or comma, and refuses ambiguous ones."""

import re
from collections.abc import Sequence

import numpy as np

from gdl_kit.datasets._tables.table import Table, first_row, quote

_OTHER = {".": ",", ",": "."}
_WORD = {".": "point", ",": "comma"}
_SPACERS = " \u00a0\u202f\u2009'’"
_FULL_WIDTH = {0xFEE0 + ord(character): character for character in "0123456789+-.,"}
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?[0-9])"
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{other}{_SPACERS}])[0-9]{{3}}(\2[0-9]{{3}})*)"
        rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, other in _OTHER.items()
}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _SPACERS, ""))
    for mark, other in _OTHER.items()
}


def parse_number(cell: str, decimal: str) -> float | None:
    if not cell.isascii():
        cell = cell.translate(_FULL_WIDTH)
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return _TRUTH.get(cell.lower())


class _TextColumn:
    """A column's distinct cells, read with each decimal mark. A failed reading is NaN."""

    def __init__(self, table: Table, name: str, marks: str) -> None:
        self.table, self.name = table, name
        self.codes, self.cells = table.distinct(name)
        self.values = {mark: self._read(mark) for mark in marks}
        valid = {mark: ~np.isnan(values) for mark, values in self.values.items()}
        if (bad := ~np.any(list(valid.values()), axis=0)).any():
            raise self._not_a_number(int(bad.argmax()), marks)
        # For each mark, the first cell that can be read with that mark only.
        self.proof = {
            mark: int(only.argmax())
            for mark in marks
            if len(marks) == 2 and (only := valid[mark] & ~valid[_OTHER[mark]]).any()
        }
        if len(self.proof) == 2:
            first, second = sorted(self.proof, key=self.proof.__getitem__)
            earlier = self.proof[first]
            there = table.row(first_row(self.codes, earlier))
            raise self._error(
                self.proof[second],
                f"needs a decimal {_WORD[second]}, but {quote(self.cells[earlier])} in "
                f"{there} needs a decimal {_WORD[first]}. Use one.",
            )

    def resolve(self, marks_elsewhere: set[str]) -> np.ndarray:
        """Choose between the two readings of cells such as 1,234."""
        if len(self.values) == 1:
            return next(iter(self.values.values()))[self.codes]
        point, comma = self.values["."], self.values[","]
        marks = set(self.proof) or marks_elsewhere
        mark = next(iter(marks)) if len(marks) == 1 else None
        # 1,250 beside 1.5 may be a typing error. Only a cell like 1,250.5 proves that the column
        # has thousands separators.
        grouped = mark in self.proof and any(
            _OTHER[mark] in str(self.cells[i])
            for i in np.flatnonzero(np.isnan(self.values[_OTHER[mark]]))
        )
        for i in np.flatnonzero((point != comma) & ~np.isnan(point) & ~np.isnan(comma)):
            if mark is None or not (grouped or mark in self.cells[i]):
                raise self._error(
                    int(i),
                    f"could be {point[i]:g} or {comma[i]:g}. "
                    "Pass decimal='.' for the first, or decimal=',' for the second.",
                )
        return self.values[mark or "."][self.codes]

    def _read(self, mark: str) -> np.ndarray:
        # A DataFrame or a workbook may mix text with Python's numbers, which print with a point.
        values = [
            parse_number(cell, mark) if isinstance(cell, str) else parse_number(str(cell), ".")
            for cell in self.cells
        ]
        return np.array(values, dtype=np.float64)

    def _not_a_number(self, code: int, marks: str) -> Exception:
        if self.cells[code] == "":
            return _gap(self.table, first_row(self.codes, code), self.name)
        which = f" with a decimal {_WORD[marks]}" if len(marks) == 1 else ""
        formatted = re.search(r"[%$€£¥]|[0-9][)-]$", str(self.cells[code]))
        advice = " Give the column the format General, and save it again." if formatted else ""
        return self._error(code, f"is not a number{which}.{advice}")

    def _error(self, code: int, problem: str) -> Exception:
        problem = f"{quote(self.cells[code])} {problem}"
        return self.table.error(first_row(self.codes, code), self.name, problem)


def read_numbers(
    table: Table, names: Sequence[str], decimal: str | None, dtype: type[np.floating]
) -> np.ndarray:
    """An array of shape `[rows, len(names)]`. Every value in it is finite."""
    texts = {
        name: _TextColumn(table, name, decimal or ".,")
        for name in names
        if table.frame[name].dtype.kind not in "biuf"
    }
    marks = {mark for column in texts.values() for mark in column.proof}
    if not marks and table.separator == ",":
        marks = {"."}
    result = np.empty((len(table.frame), len(names)), dtype=dtype)
    for position, name in enumerate(names):
        column = table.frame[name]
        if name in texts:
            values = texts[name].resolve(marks)
        else:
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if (gaps := np.isnan(values)).any():
            raise _gap(table, int(gaps.argmax()), name)
        if (huge := np.abs(values) > np.finfo(dtype).max).any():
            row = int(huge.argmax())
            problem = f"{quote(column.iloc[row])} is too large for {dtype.__name__}."
            raise table.error(row, name, problem)
        result[:, position] = values
    return result


def _gap(table: Table, position: int, name: str) -> Exception:
    return table.error(position, name, "the cell is empty. Fill in a number, or delete the row.")
