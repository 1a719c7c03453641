"""Reads a table from an .xlsx workbook."""

import datetime
import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

from gdl_kit.datasets._files import DatasetError
from gdl_kit.datasets._tables.encoding import SAVE_AS_CSV
from gdl_kit.datasets._tables.layout import Row, split_columns
from gdl_kit.datasets._tables.table import Table, import_pandas, listing, quote

_ZERO_PADDED = re.compile(r"0{2,}")  # a number format such as 000, which shows 7 as 007


class _NumberCell(str):
    """The text of a cell that holds a number. Unlike typed text, its 1.234 is not ambiguous."""


def read_workbook(content: bytes, path: str, names: Sequence[str], numbers: Sequence[str]) -> Table:
    """The table on the first sheet that is neither hidden nor empty."""
    sheets = _read_sheets(content, path)
    if not sheets:
        raise DatasetError(f"{path} is empty. A table starts with a row of column names.")
    first, *others = sheets
    if others:
        warnings.warn(
            f"{path} has several sheets. {quote(first)} was read, and not {listing(others)}. "
            "To read another, save it as a file of its own.",
            stacklevel=5,  # the caller of read_table or from_tables
        )
    origin = f"{path}, sheet {quote(first)}"
    index, columns = split_columns(sheets[first], origin, [*names, *numbers])
    pandas = import_pandas()
    frame = pandas.DataFrame(columns, index=index, dtype=str)
    for name in numbers:
        cells = [float(cell) if isinstance(cell, _NumberCell) else cell for cell in columns[name]]
        frame[name] = pandas.Series(cells, index=index, dtype=object)
    return Table(frame, origin)


def _read_sheets(content: bytes, path: str) -> dict[str, list[Row]]:
    # The cells come from the opened book, because read_excel drops number formats and error values.
    try:
        with import_pandas().ExcelFile(io.BytesIO(content), engine="openpyxl") as file:
            visible = [sheet for sheet in file.book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: rows for sheet in visible if (rows := _rows(sheet))}
    except ImportError as error:
        raise ImportError(
            f"Reading the workbook {path} needs openpyxl: run 'pip install --upgrade openpyxl'."
        ) from error
    except Exception as error:  # zipfile, the XML parser and openpyxl each raise their own types
        raise DatasetError(
            f"{path} cannot be read as a workbook (.xlsx): it is damaged, or it is another kind of "
            f"zip archive, such as an .ods file ({type(error).__name__}: {error}). {SAVE_AS_CSV}"
        ) from error


def _rows(sheet: Any) -> list[Row]:
    """The rows that are not blank, padded to one length."""
    sheet.reset_dimensions()  # some programs record a wrong size for the sheet
    rows = [
        Row(number, cells)
        for number, row in enumerate(sheet.iter_rows(), start=1)
        if any(cells := tuple(map(_as_text, row)))
    ]
    width = max((len(row.cells) for row in rows), default=0)
    return [Row(number, cells + ("",) * (width - len(cells))) for number, cells in rows]


def _as_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        text = f"{value:.15G}"  # a spreadsheet shows at most 15 significant digits
        if text.isdigit() and _ZERO_PADDED.fullmatch(cell.number_format):
            text = text.zfill(len(cell.number_format))
        return _NumberCell(text)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time.min:
        return value.date().isoformat()
    return str(value).strip()
