"""Turns the columns of a node table and an edge table into a graph's indices and classes."""

import re
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np

from gdl_kit.datasets._tables.table import Table, first_row, quote

_ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]{2}")  # as Excel saves a long number
_FRACTION = re.compile(r"[-+]?[0-9]*[.,]0*[1-9][0-9]*([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"[-+]?[0-9]+([.,]0+)?")


def node_ids(nodes: Table, column: str) -> list[str]:
    codes, ids = _ids(nodes, column)
    first_rows: dict[str, int] = {}
    for position, code in enumerate(codes.tolist()):
        first = first_rows.setdefault(_composed(ids[code]), position)
        if first != position:
            problem = f"the id {quote(ids[code])} is also in {nodes.row(first)}."
            raise nodes.error(position, column, f"{problem} Give each node one row.")
    return ids


def edge_ends(edges: Table, columns: Sequence[str], ids: Sequence[str], origin: str) -> np.ndarray:
    """`[2, rows]`: the positions in `ids` of each edge's source and target."""
    positions = {_composed(name): position for position, name in enumerate(ids)}
    ends = []
    for column in columns:
        codes, names = _ids(edges, column)
        end = np.array([positions.get(_composed(name), -1) for name in names], np.int64)[codes]
        if len(unknown := np.flatnonzero(end < 0)):
            name = names[codes[unknown[0]]]
            problem = f"{quote(name)} is not an id in {origin}."
            simplified = _simplified(name)
            if alike := [known for known in ids if _simplified(known) == simplified]:
                problem += f" Did you mean {quote(alike[0])}? Ids are compared as text."
            if len(unknown) > 1:
                problem += f" This column has an unknown id in {len(unknown):,} rows."
            raise edges.error(int(unknown[0]), column, problem)
        ends.append(end)
    return np.stack(ends)


def both_ways(
    edges: Table, ends: np.ndarray, values: np.ndarray, columns: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each linked pair once in each direction, sorted. Rows of one pair must agree in `values`."""
    rows = np.repeat(np.arange(len(values)), 2)
    source, target = ends.T.ravel(), ends[::-1].T.ravel()
    keys = source * (ends.max(initial=0) + 1) + target
    _, kept, pair = np.unique(keys, return_index=True, return_inverse=True)
    first_rows = rows[kept][pair[::2]]
    if len(conflicts := np.argwhere(values != values[first_rows])):
        row, column = conflicts[0]
        raise edges.error(
            row,
            columns[column],
            f"{edges.row(first_rows[row])} links the same nodes with another value. "
            "Merge the two rows, or leave out undirected=True.",
        )
    return np.stack([source[kept], target[kept]]), values[rows[kept]]


def classes(nodes: Table, column: str) -> tuple[np.ndarray, list[str]]:
    """Each node's class, -1 for an empty cell, and the classes' names in order."""
    codes, cells = _as_text(nodes, column)
    cells = [_composed(cell) for cell in cells]
    names = sorted(set(cells) - {""})
    if all(_WHOLE.fullmatch(name) or _FRACTION.fullmatch(name) for name in names):
        for code, cell in enumerate(cells):
            if _FRACTION.fullmatch(cell):
                raise nodes.error(
                    first_row(codes, code),
                    column,
                    f"{quote(cell)} is a measurement, not a class. For regression, leave out "
                    "label and take y from read_table(path, numbers=...).",
                )
        names.sort(key=lambda name: float(name.replace(",", ".")))
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(_simplified(name), name)) != name:
            there = nodes.row(first_row(codes, cells.index(other)))
            problem = f"{quote(name)} and, in {there}, {quote(other)} are read as two classes."
            place = nodes.error(first_row(codes, cells.index(name)), column, problem)
            warnings.warn(str(place), stacklevel=3)
            break
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(cell, -1) for cell in cells], np.int64)[codes], names


def _ids(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    codes, ids = _as_text(table, column)
    for code, name in enumerate(ids):
        if not name:
            raise table.error(first_row(codes, code), column, "the id is missing.")
        if _ROUNDED.fullmatch(name):
            raise table.error(
                first_row(codes, code),
                column,
                f"{quote(name)} is a long id that a spreadsheet has rounded. "
                "Import the original again, with this column as text.",
            )
    return codes, ids


def _as_text(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    """A code for each row, and the text of each code, in order of appearance."""
    codes, distinct = table.distinct(column)
    exact_below = 2**24 if str(table.frame[column].dtype).lower() == "float32" else 2**53
    texts = []
    for code, cell in enumerate(distinct):
        # pandas turns whole numbers into floats when their column has a gap.
        if isinstance(cell, float | np.floating) and float(cell).is_integer():
            if abs(float(cell)) >= exact_below:
                problem = f"the float {cell} may have lost digits. Read this column with dtype=str."
                raise table.error(first_row(codes, code), column, problem)
            cell = int(cell)
        texts.append(str(cell))
    return codes, texts


def _composed(name: str) -> str:
    """Unicode can write é as one character or as two. This gives the form with one."""
    return unicodedata.normalize("NFC", name)


def _simplified(name: str) -> str:
    """A name without its case, spaces, leading zeros or final .0, to find names that look alike."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^'?0*|[.,]0*$|\s|[\u200b-\u200f]", "", plain)
