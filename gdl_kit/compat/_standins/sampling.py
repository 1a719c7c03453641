"""pyg_lib.sampler's neighbour sampling, and the sampling operators that PyG's loaders call.

The operators name an edge type "source__relation__target", where the ops use a tuple.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from gdl_kit.ops import _for_kit, hetero_neighbor_sample, neighbor_sample

EdgeType = tuple[str, str, str]


def pyg_hetero_neighbor_sample(
    node_types: Sequence[str],
    edge_types: Sequence[EdgeType],
    rowptr_dict: Mapping[str, Tensor],
    col_dict: Mapping[str, Tensor],
    seed_dict: Mapping[str, Tensor],
    num_neighbors_dict: Mapping[str, Sequence[int]],
    node_time_dict: Mapping[str, Tensor] | None = None,
    edge_time_dict: Mapping[str, Tensor] | None = None,
    seed_time_dict: Mapping[str, Tensor] | None = None,
    edge_weight_dict: Mapping[str, Tensor] | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    rows, cols, nodes, ids, node_counts, edge_counts = hetero_neighbor_sample(
        _by_tuple(rowptr_dict, edge_types),
        _by_tuple(col_dict, edge_types),
        seed_dict,
        _by_tuple(num_neighbors_dict, edge_types),
        node_time_dict,
        _by_tuple(edge_time_dict, edge_types),
        seed_time_dict,
        _by_tuple(edge_weight_dict, edge_types),
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
    )
    seeded = next(iter(seed_dict))
    for kind in node_types:
        if kind not in nodes:  # it has neither edges nor seeds
            nodes[kind], node_counts[kind] = nodes[seeded][:0], [0] * len(node_counts[seeded])
    edge_ids = None if ids is None else _by_name(ids)
    return _by_name(rows), _by_name(cols), nodes, edge_ids, node_counts, _by_name(edge_counts)


def sparse_neighbor_sample(
    colptr: Tensor,
    row: Tensor,
    input_node: Tensor,
    num_neighbors: Sequence[int],
    replace: bool,
    directed: bool,
) -> tuple[Any, ...]:
    rows, cols, nodes, ids, _, _ = neighbor_sample(
        colptr, row, input_node, num_neighbors, csc=True, replace=replace, directed=directed
    )
    return nodes, rows, cols, ids


def sparse_hetero_neighbor_sample(
    node_types: Sequence[str],
    edge_types: Sequence[EdgeType],
    colptr_dict: Mapping[str, Tensor],
    row_dict: Mapping[str, Tensor],
    input_node_dict: Mapping[str, Tensor],
    num_neighbors_dict: Mapping[str, Sequence[int]],
    num_hops: int,
    replace: bool,
    directed: bool,
) -> tuple[Any, ...]:
    rows, cols, nodes, ids, _, _ = pyg_hetero_neighbor_sample(
        node_types,
        sorted(edge_types, key="__".join),  # the order in which torch_sparse numbers nodes
        colptr_dict,
        row_dict,
        input_node_dict,
        {name: counts[:num_hops] for name, counts in num_neighbors_dict.items()},
        csc=True,
        replace=replace,
        directed=directed,
    )
    return nodes, rows, cols, ids


def hgt_sample(
    colptr_dict: Mapping[str, Tensor],
    row_dict: Mapping[str, Tensor],
    input_node_dict: Mapping[str, Tensor],
    num_samples_dict: Mapping[str, Sequence[int]],
    num_hops: int,
) -> tuple[Any, ...]:
    edge_types = [name.split("__") for name in colptr_dict]
    nodes, rows, cols, ids = _for_kit.hgt_sample(
        _by_tuple(colptr_dict, edge_types),
        _by_tuple(row_dict, edge_types),
        input_node_dict,
        num_samples_dict,
        num_hops,
    )
    return nodes, _by_name(rows), _by_name(cols), _by_name(ids)


def _by_tuple(
    given: Mapping[str, Any] | None, edge_types: Sequence[Sequence[str]]
) -> dict[Any, Any]:
    names = {tuple(kind): "__".join(kind) for kind in edge_types}
    return {kind: given[name] for kind, name in names.items() if given and name in given}


def _by_name(given: Mapping[EdgeType, Any]) -> dict[str, Any]:
    return {"__".join(kind): value for kind, value in given.items()}


EXPORTS = {
    "pyg_lib.sampler": {
        "neighbor_sample": neighbor_sample,
        "hetero_neighbor_sample": hetero_neighbor_sample,
        "subgraph": _for_kit.subgraph,
    },
    "torch.ops.pyg": {
        "neighbor_sample": neighbor_sample,
        "hetero_neighbor_sample": pyg_hetero_neighbor_sample,
        "subgraph": _for_kit.subgraph,
    },
    "torch.ops.torch_sparse": {
        "neighbor_sample": sparse_neighbor_sample,
        "hetero_neighbor_sample": sparse_hetero_neighbor_sample,
        "hgt_sample": hgt_sample,
        "ego_k_hop_sample_adj": _for_kit.ego_sample,
    },
}
