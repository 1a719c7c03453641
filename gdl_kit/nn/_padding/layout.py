"""Which kind of row each tensor of a batch has: one for each node, edge, graph, seed or pair."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

MASKS = {
    "nodes": "node_mask",
    "edges": "edge_mask",
    "graphs": "graph_mask",
    "seeds": "seed_mask",
    "pairs": "edge_label_mask",
}
TRIPLET = ("src_index", "dst_pos_index", "dst_neg_index")
_SEED_KEYS = ("input_id", "seed_time", *TRIPLET)


def count_rows(batch: Any) -> dict[str, int]:
    """The kinds of row that the batch has, and how many of each."""
    _check_batch(batch)
    rows = {"nodes": batch.num_nodes}
    if "edge_index" in batch:
        rows["edges"] = batch.edge_index.size(1)
    if isinstance(batch, Batch):
        rows["graphs"] = batch.num_graphs
    elif "input_id" in batch:
        rows["seeds"] = len(batch.input_id)
    # Other loaders pass the whole graph's edge_label_index through, in the whole graph's ids.
    own_pairs = "graphs" in rows or ("seeds" in rows and not leads_with_seeds(batch))
    if own_pairs and "edge_label_index" in batch:
        rows["pairs"] = batch.edge_label_index.size(1)
    for kind in rows:
        if MASKS[kind] in batch:
            raise ValueError(
                f"the batch already has a {MASKS[kind]}, which padding sets: rename it"
            )
    return rows


def leads_with_seeds(batch: Data) -> bool:
    """NeighborLoader's convention: the first `batch_size` nodes are the ones to predict."""
    return not isinstance(batch, Batch) and "batch_size" in batch and "input_id" in batch


def row_dim(batch: Data, key: str) -> int:
    return 0 if key in TRIPLET else batch.__cat_dim__(key, batch[key]) or 0


def is_pointer(batch: Data, key: str) -> bool:
    return isinstance(batch, Batch) and (
        key == "ptr" or (key.endswith("_ptr") and f"{key[:-4]}_batch" in batch)
    )


class Layout:
    """Works out from their lengths which kind of row the tensors of a loader's batches have.

    It combines several batches, since a single one may have as many nodes as edges.
    """

    def __init__(self) -> None:
        self._kinds: dict[str, list[str]] = {}
        self._shapes: dict[str, set[torch.Size]] = {}

    def learn(self, batch: Data, rows: dict[str, int]) -> dict[str, str]:
        """The kind of row of each tensor that needs padding."""
        found = {}
        for key, value in batch.items():
            if not isinstance(value, Tensor) or value.dim() == 0 or is_pointer(batch, key):
                continue
            length = value.size(row_dim(batch, key))
            kinds = self._kinds.get(key, _likely_kinds(key, rows))
            kinds = self._kinds[key] = [kind for kind in kinds if rows.get(kind) == length]
            shapes = self._shapes.setdefault(key, set())
            if len(shapes) < 2:
                shapes.add(value.shape)
            if kinds:
                found[key] = kinds[0]
            elif len(shapes) > 1 or "graphs" in rows:
                counts = ", ".join(f"{count} {kind}" for kind, count in rows.items())
                raise ValueError(
                    f"cannot pad {key!r} of shape {list(value.shape)}: its length does not follow "
                    f"any of the batch's {counts}. Give it one row for each of those, or leave it "
                    f"out, as DataLoader(exclude_keys=[{key!r}]) does"
                )
        return found


def _likely_kinds(key: str, rows: dict[str, int]) -> list[str]:
    """The kinds of row that a tensor of this name may have, most likely first."""
    if key in _SEED_KEYS and "seeds" in rows:
        return ["seeds"]
    if key.startswith("edge_label") and "pairs" in rows:
        return ["pairs"]
    if key == "batch" or key.endswith("_batch"):
        return ["nodes", "edges"] if "edge" not in key else ["edges", "nodes"]
    kinds = ["edges", "nodes"] if "edge" in key or key == "e_id" else ["nodes", "edges"]
    return ["graphs", *kinds] if key == "y" else [*kinds, "graphs"]


def _check_batch(batch: Any) -> None:
    if isinstance(batch, HeteroData):
        raise TypeError(
            "PaddedLoader does not support HeteroData; data.to_homogeneous() gives a graph that "
            "it can pad, with node_type and edge_type"
        )
    if not isinstance(batch, Data):
        raise TypeError(f"expected a loader of PyG Data batches, got {type(batch).__name__}")
    for key, value in batch.items():
        if key in ("adj", "adj_t") or (isinstance(value, Tensor) and value.layout != torch.strided):
            raise TypeError(f"cannot pad the matrix {key!r}: use edge_index and dense features")
    if batch.num_nodes is None:
        raise ValueError("cannot tell how many nodes the batch has: set num_nodes on the data")
