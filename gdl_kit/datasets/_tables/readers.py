"""The public readers of users' tables. docs/tables.md gives the rules."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch_geometric.data import Data

from gdl_kit.datasets._files import DatasetError, Names
from gdl_kit.datasets._tables import graph
from gdl_kit.datasets._tables.files import read_file
from gdl_kit.datasets._tables.numbers import read_numbers
from gdl_kit.datasets._tables.table import Table, column_names, find_columns, import_pandas

if TYPE_CHECKING:
    from pandas import DataFrame


def read_table(
    path: str | os.PathLike[str],
    *,
    text: str | Iterable[str] = (),
    numbers: str | Iterable[str] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> "DataFrame":
    """Read a CSV or .xlsx file. The result's index is the spreadsheet's row number.

    Every cell stays text, so 007 is not 7 and NA is a name, except in the `numbers` columns.

    Args:
        path: a local file of at most 50 MB. Of a workbook, the first sheet with data is read.
        text: columns that must exist. Here and in `numbers`, case, spaces, "-" and "_" do not
            matter, and the result has your spelling. Other columns are kept, as text.
        numbers: columns to read as float64. Each of their cells must hold a number.
        decimal: the decimal mark, for a file that does not show what 1,234 means.
        encoding: the encoding of a CSV file that is not in UTF-8, UTF-16 or UTF-32. Without it,
            such a file is read as Windows-1252, with a warning.

    Raises:
        DatasetError: the file is malformed or ambiguous. The message names the row and column.
    """
    _check_decimal(decimal)
    text, numbers = column_names("text", text), column_names("numbers", numbers)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Expected the path of a CSV or .xlsx file, not a {type(path).__name__}.")
    table = _table("path", path, text, numbers, encoding)
    values = read_numbers(table, numbers, decimal, np.float64)
    columns = dict(table.frame.items()) | dict(zip(numbers, values.T, strict=True))
    return import_pandas().DataFrame(columns, index=table.frame.index)


def from_tables(
    nodes: "str | os.PathLike[str] | DataFrame",
    edges: "str | os.PathLike[str] | DataFrame",
    *,
    id: str = "id",
    source: str = "source",
    target: str = "target",
    features: str | Iterable[str] = (),
    label: str | None = None,
    edge_features: str | Iterable[str] = (),
    undirected: bool = False,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> Data:
    """Build a graph, on the CPU, from a table of nodes and a table of edges.

    Node i is the i-th row of `nodes`, and `node_names[i]` is its id.

    >>> from pandas import DataFrame
    >>> people = DataFrame({"id": ["007", "7", "NA"], "team": ["red", "blue", ""]})
    >>> calls = DataFrame({"source": ["NA"], "target": ["007"]})
    >>> data = from_tables(people, calls, label="team")
    >>> data.edge_index.tolist(), data.y.tolist(), data.class_names
    ([[2], [0]], [1, 0, -1], ['blue', 'red'])

    Args:
        nodes, edges: each a DataFrame, or a file that `read_table` can read.
        id: the column of `nodes` that names each node. Ids are compared as text.
        source, target: the columns of `edges` that hold ids.
        features: numeric columns of `nodes`, for `x` (float32) and `feature_names`.
        label: a column of `nodes`, for `y`, `class_names` (sorted) and `num_classes`. An empty
            cell gives -1.
        edge_features: numeric columns of `edges`, for `edge_attr` and `edge_feature_names`.
        undirected: give each linked pair once in each direction, however often it is listed.
            Otherwise edge i is the i-th row of `edges`.
        decimal, encoding: as in `read_table`, for both tables.

    Raises:
        DatasetError: a table is malformed or ambiguous. The message names the row and column.
    """
    _check_decimal(decimal)
    features = column_names("features", features)
    edge_features = column_names("edge_features", edge_features)
    texts = column_names("id or label", [id] if label is None else [id, label])
    ends = column_names("source or target", [source, target])

    node_table = _table("nodes", nodes, texts, features, encoding)
    if not len(node_table.frame):
        raise DatasetError(f"{node_table.origin} has a header but no nodes.")
    ids = graph.node_ids(node_table, id)
    data = Data(num_nodes=len(ids), node_names=Names(ids))
    if features:
        data.x = torch.from_numpy(read_numbers(node_table, features, decimal, np.float32))
        data.feature_names = Names(features)
    if label is not None:
        y, names = graph.classes(node_table, label)
        data.y, data.num_classes, data.class_names = torch.from_numpy(y), len(names), Names(names)

    edge_table = _table("edges", edges, ends, edge_features, encoding)
    edge_index = graph.edge_ends(edge_table, ends, ids, node_table.origin)
    edge_attr = read_numbers(edge_table, edge_features, decimal, np.float32)
    if undirected:
        edge_index, edge_attr = graph.both_ways(edge_table, edge_index, edge_attr, edge_features)
    data.edge_index = torch.from_numpy(edge_index)
    if edge_features:
        data.edge_attr, data.edge_feature_names = torch.from_numpy(edge_attr), Names(edge_features)
    return data


def _check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', not {decimal!r}.")


def _table(
    role: str, given: Any, text: Sequence[str], numbers: Sequence[str], encoding: str | None
) -> Table:
    pandas = import_pandas()  # if it is missing, fail before the file is read
    if isinstance(given, str | os.PathLike):
        return read_file(os.fsdecode(given), text, numbers, encoding)
    if not isinstance(given, pandas.DataFrame):
        raise TypeError(f"{role} is a path or a DataFrame, not a {type(given).__name__}.")
    origin = f"the {role} DataFrame"
    found = find_columns([str(name) for name in given.columns], [*text, *numbers], origin)
    return Table(given.iloc[:, list(found)].set_axis(list(found.values()), axis=1), origin)
