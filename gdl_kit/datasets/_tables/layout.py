"""From a table's text to named columns of text: its separator, header and rows.

The csv module splits the cells. pandas.read_csv would pad short rows, and lose the row numbers.
"""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import NamedTuple

from gdl_kit.datasets._files import DatasetError
from gdl_kit.datasets._tables.numbers import parse_number
from gdl_kit.datasets._tables.table import ROW, Table, find_columns, import_pandas, loose, quote

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?:\r\n|\r|\n|\Z)', re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 30, 1_000_000


class _Row(NamedTuple):
    number: int  # as a spreadsheet counts: blank rows do, quoted line breaks do not
    cells: tuple[str, ...]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def split_table(text: str, path: str, names: Sequence[str], numbers: Sequence[str]) -> Table:
    """Every cell as text. The columns in `names` must exist, and get those spellings."""
    wanted = [*names, *numbers]
    if declared := _SEPARATOR_LINE.match(text):  # Excel hides this line, so it is not a row
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text[:_SAMPLE_CHARACTERS], path, wanted, bool(numbers))
    rows = list(_rows(text, separator, path))
    if not rows or not text.strip(f"{_SEPARATORS} \r\n"):
        raise DatasetError(f"{path} is empty. A table starts with a row of column names.")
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
    pandas = import_pandas()
    index = pandas.Index([row.number for row in body], name=ROW, dtype="int64")
    return Table(pandas.DataFrame(columns, index=index, dtype=str), path, separator)


def _rows(text: str, separator: str, path: str) -> Iterator[_Row]:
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
                yield _Row(number, cells)
    except csv.Error as error:
        problem = "a quotation mark opens a cell but none ends it"
        if "field limit" in str(error):
            problem = f"a cell has over {csv.field_size_limit():,} characters, or {problem}"
        raise DatasetError(
            f'{path}, row {number + 1}: {problem}. Inside a quoted cell, write " as "".'
        ) from error


def _separator(sample: str, path: str, wanted: Sequence[str], has_numbers: bool) -> str:
    """The one that finds the most wanted columns, splits the header, and gives even rows."""
    merit = {}
    for separator in _SEPARATORS:
        rows: list[_Row] = []
        with suppress(DatasetError):  # a wrong separator, or the sample's end, breaks a quote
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
    if not top[1]:
        # One column. The commonest separator exposes ragged rows, but 1,5 is a number.
        return max(best, key=lambda mark: -1 if has_numbers and mark == "," else sample.count(mark))
    if len(best) > 1:
        raise DatasetError(
            f"{path}: the cells could be separated by {best[0]!r} or by {best[1]!r}. "
            "Say which in a new first line, such as sep=;"
        )
    return best[0]


def _matches(row: _Row, wanted: Sequence[str]) -> int:
    return len(set(map(loose, wanted)) & set(map(loose, row.cells))) if wanted else 0


def _header_position(rows: Sequence[_Row], wanted: Sequence[str]) -> int:
    """The row with the most wanted names, among those that only a title precedes.

    A title has one cell a row, or ends in a blank row. Anything else above a header may be data.
    """
    candidates, widest = [0], rows[0].filled
    for position, row in enumerate(rows[1:], start=1):
        if widest == 1 < row.filled or row.number > rows[position - 1].number + 1:
            candidates.append(position)
        widest = max(widest, row.filled)
    return max(candidates, key=lambda position: _matches(rows[position], wanted))


def _check_lengths(header: _Row, body: Sequence[_Row], separator: str, path: str) -> None:
    # Even an empty surplus cell counts: it is what 1,5 without quotes leaves in a row like a,1,5,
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
            raise DatasetError(
                f"{path}, row {row.number}: expected {usual} cell{'s' * (usual > 1)} and found "
                f"{len(row.cells)}, in {quote(separator.join(row.cells))}. {advice}."
            )


def _check_repeated_header(header: _Row, body: Sequence[_Row], path: str) -> None:
    if header.filled > 1:  # in one column, it may as well be a name
        for row in body:
            if row.cells == header.cells:
                raise DatasetError(f"{path}, row {row.number}: the header again. Delete this row.")


def _check_total(body: Sequence[_Row], path: str) -> None:
    """A row of totals would pass for one more node. The word alone may be a node's name."""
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
