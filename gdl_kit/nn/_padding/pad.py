"""Pads one batch to one bucket."""

import copy

import torch
from torch import Tensor
from torch_geometric.data import Data

from gdl_kit.nn._padding import layout
from gdl_kit.nn._padding.buckets import Bucket

_IGNORED_LABEL = -100  # cross_entropy's and nll_loss's default ignore_index


def need(batch: Data, rows: dict[str, int], seed_slots: int = 0) -> Bucket:
    """The smallest bucket that holds the batch and has that many places for seeds."""
    return Bucket(
        rows["nodes"] + _seed_gap(batch, rows, seed_slots) + 1,
        rows.get("edges", 0),
        rows["graphs"] + 1 if "graphs" in rows else 0,
        rows.get("seeds", 0),
        rows.get("pairs", 0),
    )


def pad(batch: Data, rows: dict[str, int], kinds: dict[str, str], bucket: Bucket) -> Data:
    sizes = bucket._asdict()
    places = {kind: torch.arange(count) for kind, count in rows.items()}
    # In a short batch, padding fills the unused places for seeds. Otherwise `[:batch_size]` would
    # reach their neighbours, and train on labels that may belong to the test set.
    gap = _seed_gap(batch, rows, bucket.seeds)
    if gap:
        places["nodes"][rows["seeds"] :] += gap
    first_spare = rows["nodes"] + gap

    out = copy.copy(batch)
    for key, kind in kinds.items():
        value, dim = batch[key], layout.row_dim(batch, key)
        if type(value).__name__ in ("EdgeIndex", "Index"):  # their cached sizes would be wrong
            value = value.as_tensor()
        value = value.movedim(dim, 0)
        if _holds_node_ids(key, kind, rows):
            if gap:
                value = torch.where(value < rows["seeds"], value, value + gap)
            filler = _spread(first_spare, bucket.nodes, sizes[kind] - len(value)).to(value)
            filler = filler.view(-1, *[1] * (value.dim() - 1)).expand(-1, *value.shape[1:])
            padded = torch.cat([value, filler])
        else:
            padded = value.new_full((sizes[kind], *value.shape[1:]), _filler(key, value, bucket))
            padded[places[kind]] = value
        out[key] = padded.movedim(0, dim).contiguous()

    device = next((batch[key].device for key in kinds), None)
    for kind, place in places.items():
        mask = torch.zeros(sizes[kind], dtype=torch.bool).index_fill_(0, place, True)
        out[layout.MASKS[kind]] = mask.to(device)
    if "graphs" in rows:
        _add_graphs(out, kinds, bucket)
    _fix_numbers(out, bucket)
    return out


def _seed_gap(batch: Data, rows: dict[str, int], seed_slots: int) -> int:
    return max(seed_slots - rows["seeds"], 0) if layout.leads_with_seeds(batch) else 0


def _holds_node_ids(key: str, kind: str, rows: dict[str, int]) -> bool:
    if "graphs" in rows:  # those that PyG shifts when it joins graphs
        return ("index" in key or key == "face") and "batch" not in key
    return (
        key == "edge_index"
        or (kind, key) == ("pairs", "edge_label_index")
        or (kind == "seeds" and key in layout.TRIPLET)
    )


def _spread(start: int, stop: int, count: int) -> Tensor:
    """Evenly spread ids. If all padding edges met at one node, its sum could overflow."""
    return start + torch.arange(count) * (stop - start) // max(count, 1)


def _filler(key: str, value: Tensor, bucket: Bucket) -> int:
    if key == "batch" or (bucket.graphs and key.endswith("_batch")):
        return bucket.graphs - 1 if bucket.graphs else bucket.seeds
    if key in ("y", "edge_label") and value.dtype.is_signed and not value.is_floating_point():
        return _IGNORED_LABEL
    return 0


def _add_graphs(out: Data, kinds: dict[str, str], bucket: Bucket) -> None:
    """The added graphs are empty, but for the last, which holds all the padding."""
    for key in [key for key, _ in out.items() if layout.is_pointer(out, key)]:
        pointer = out[key]
        end = getattr(bucket, "nodes" if key == "ptr" else kinds[f"{key[:-4]}_batch"])
        empty = pointer[-1:].expand(bucket.graphs - len(pointer))
        out[key] = torch.cat([pointer, empty, pointer.new_full([1], end)])
    out._num_graphs = bucket.graphs
    for record in ("_slice_dict", "_inc_dict"):  # they describe the unpadded batch
        vars(out._store).pop(record, None)


def _fix_numbers(out: Data, bucket: Bucket) -> None:
    """A Python number that changes from batch to batch makes torch.compile compile again."""
    if layout.leads_with_seeds(out):
        out.batch_size = bucket.seeds
    for key, size in (("num_nodes", bucket.nodes), ("num_edges", bucket.edges)):
        if key in out:
            out[key] = size
    for key in ("num_sampled_nodes", "num_sampled_edges"):
        if key in out:
            del out[key]
