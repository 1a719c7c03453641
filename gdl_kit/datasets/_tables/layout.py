"""Finds the separator, the header and the rows of a table, and gives named columns of text.

The csv module splits the cells. pandas.read_csv would pad short rows, and lose the row numbers.
"""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from gdl_kit.datasets._files import DatasetError
from gdl_kit.datasets._tables.numbers import parse_number
from gdl_kit.datasets._tables.table import ROW, Table, find_columns, import_pandas, loose, quote

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?:\r\n|\r|\n|\Z)', re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 30, 1_000_000


class Row(NamedTuple):
    number: int  # as in a spreadsheet: blank rows are counted, and quoted line breaks are not
    cells: tuple[str, ...]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def split_table(text: str, path: str, names: Sequence[str], numbers: Sequence[str]) -> Table:
    """The table in a CSV file's text. The columns in `names` and `numbers` must exist."""
    wanted = [*names, *numbers]
    if declared := _SEPARATOR_LINE.match(text):  # Excel hides this line, so it is not a row
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text[:_SAMPLE_CHARACTERS], path, wanted, bool(numbers))
    rows = list(_rows(text, separator, path))
    if not rows or not text.strip(f"{_SEPARATORS} \r\n"):
        raise DatasetError(f"{path} is empty. A table starts with a row of column names.")
    index, columns = split_columns(rows, path, wanted, separator)
    return Table(import_pandas().DataFrame(columns, index=index, dtype=str), path, separator)


def split_columns(
    rows: Sequence[Row], path: str, wanted: Sequence[str], separator: str = ","
) -> tuple[Any, dict[str, list[str]]]:
    """The numbers of the rows below the header, as a pandas Index, and the cells of each column.

    The `wanted` columns must exist, and are renamed to those spellings.
    """
    start = _header_position(rows[:_SAMPLE_ROWS], wanted)
    header, body = rows[start], rows[start + 1 :]
    where = f"{path}, row {header.number}"
    renamed = find_columns(header.cells, wanted, where)
    _check_lengths(header, body, separator, path)
    _check_repeated_header(header, body, path)

    columns: dict[str, list[str]] = {}
    width = len(body[0].cells if body else header.cells)
    for position, name in zip(range(width), chain(header.cells, repeat("")), strict=False):
        cells = [row.cells[position] for row in body]
        if not name and not any(cells):
            continue
        if not name and position > 0:  # pandas and R leave their first column without a name
            row = next(row for row in body if row.cells[position])
            raise DatasetError(
                f"{path}, row {row.number}, column {_letters(position)}: "
                f"{quote(row.cells[position])} has no header in row {header.number}. "
                "Name that column, or delete any title above the header."
            )
        name = renamed.get(position, name or "column A")
        if name in columns:
            raise DatasetError(
                f"{where}, column {_letters(position)}: a second column is called {quote(name)}. "
                "Rename one."
            )
        columns[name] = cells
    _check_total(body, path)
    return import_pandas().Index([row.number for row in body], name=ROW, dtype="int64"), columns


def _rows(text: str, separator: str, path: str) -> Iterator[Row]:
    """The rows that are not blank."""
    ends = rf"[{re.escape(separator)}\r\n]"
    space = rf"[^\S{re.escape(separator)}\r\n]"
    if re.search(rf'"{space}|{space}"', text):  # strict csv allows no space round the quotes
        quoted = rf'(?:\A|(?<={ends})){space}*("[^"]*(?:""[^"]*)*"){space}*(?={ends}|\Z)'
        text = re.sub(quoted, r"\1", text)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    number = 0
    try:
        for number, raw in enumerate(reader, start=1):
            if any(cells := tuple(map(str.strip, raw))):
                yield Row(number, cells)
    except csv.Error as error:
        problem = "a quotation mark opens a cell but none ends it"
        if "field limit" in str(error):
            problem = f"a cell has over {csv.field_size_limit():,} characters, or {problem}"
        raise DatasetError(
            f'{path}, row {number + 1}: {problem}. Inside a quoted cell, write " as "".'
        ) from error


def _separator(sample: str, path: str, wanted: Sequence[str], has_numbers: bool) -> str:
    """The separator that finds the most wanted columns, splits the header and gives even rows."""
    merit = {}
    for separator in _SEPARATORS:
        rows: list[Row] = []
        with suppress(DatasetError):  # a wrong separator or the sample's end can break a quote
            rows.extend(islice(_rows(sample, separator, path), _SAMPLE_ROWS))
        if rows:
            header, *body = rows[_header_position(rows, wanted) :]
            splits = len(header.cells) > 1
            even = sum(len(row.cells) == len(header.cells) for row in body) if splits else 0
            merit[separator] = (_matches(header, wanted), splits, even)
    if not merit:
        return max(_SEPARATORS, key=sample.count)
    top = max(merit.values())
    best = [separator for separator in merit if merit[separator] == top]
    _, splits_header, _ = top
    if not splits_header:
        # The header has one column. Take the commonest separator, so that rows with more cells are
        # reported, but not the comma if numbers are expected: 1,5 may be a number.
        return max(best, key=lambda mark: -1 if has_numbers and mark == "," else sample.count(mark))
    if len(best) > 1:
        raise DatasetError(
            f"{path}: the cells could be separated by {best[0]!r} or by {best[1]!r}. "
            "Say which in a new first line, such as sep=;"
        )
    return best[0]


def _matches(row: Row, wanted: Sequence[str]) -> int:
    return len(set(map(loose, wanted)) & set(map(loose, row.cells))) if wanted else 0


def _header_position(rows: Sequence[Row], wanted: Sequence[str]) -> int:
    """The position of the row with the most wanted names, of those with at most a title above.

    A title has one cell in each row, or ends in a blank row. Any other rows may be data, so the
    header is not looked for below them.
    """
    candidates, widest = [0], rows[0].filled
    for position, row in enumerate(rows[1:], start=1):
        if widest == 1 < row.filled or row.number > rows[position - 1].number + 1:
            candidates.append(position)
        widest = max(widest, row.filled)
    return max(candidates, key=lambda position: _matches(rows[position], wanted))


def _check_lengths(header: Row, body: Sequence[Row], separator: str, path: str) -> None:
    # Even an empty extra cell is an error. An unquoted 1,5 leaves one if the last column is empty.
    named = max(position for position, name in enumerate(header.cells, start=1) if name)
    usual = len(header.cells)
    if all(len(row.cells) != usual for row in body):
        padded = (len(row.cells) for row in body if not any(row.cells[named:]))
        usual = next((length for length in padded if length >= named), usual)
    for row in body:
        if len(row.cells) != usual:
            advice = f"Put quotes round any cell that contains {separator!r}"
            if len(row.cells) < usual:
                advice = f"An empty cell needs its {separator!r} too; delete notes below the table"
            elif header.filled == 1:
                advice += ", and delete any title above the header"
            expected = "1 cell" if usual == 1 else f"{usual} cells"
            raise DatasetError(
                f"{path}, row {row.number}: expected {expected} and found "
                f"{len(row.cells)}, in {quote(separator.join(row.cells))}. {advice}."
            )


def _check_repeated_header(header: Row, body: Sequence[Row], path: str) -> None:
    if header.filled > 1:  # in a table of one column, the same word may be a node's name
        for row in body:
            if row.cells == header.cells:
                raise DatasetError(f"{path}, row {row.number}: the header again. Delete this row.")


def _check_total(body: Sequence[Row], path: str) -> None:
    """Refuse a last row of totals, which would be read as one more node.

    A node may be called "total", so the row must also hold a column's sum or an unusual gap.
    """
    if len(body) < 3:
        return
    *above, last = body
    title = next(cell for cell in last.cells if cell)
    if not _TOTAL.fullmatch(title):
        return
    columns = zip(*(row.cells for row in above), strict=True)
    for cell, column in zip(last.cells, columns, strict=True):
        if (not cell and all(column)) or _is_sum(cell, column):
            raise DatasetError(
                f"{path}, row {last.number}: {quote(title)} starts what looks like a row of "
                "totals. Delete it or, if it is data, move it up."
            )


def _is_sum(total: str, cells: Sequence[str]) -> bool:
    for decimal in ".,":
        if claimed := parse_number(total, decimal):
            actual = sum(parse_number(cell, decimal) or 0 for cell in cells)
            if math.isclose(claimed, actual, rel_tol=1e-3):
                return True
    return False


def _letters(position: int) -> str:
    before, last = divmod(position, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)
