"""Cluster assignments for pooling: by voxel, or by matching neighbours."""

import math

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import draw_seed, to_array, to_tensor, untraced
from gdl_kit.ops._points.inputs import as_ids, as_numbers, as_rows


@untraced
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's voxel, counting along the first axis fastest.

    Args:
        pos: [N, D] or [N], the points.
        size: [D], a voxel's edge lengths.
        start: [D], the grid's lowest corner. By default it is the points' minimum on each axis.
        end: [D], its highest corner. A point outside the grid may share a number with one inside.

    >>> grid_cluster(torch.tensor([[0.0, 0.0], [7.0, 1.0], [2.0, 6.0]]), torch.tensor([5, 5]))
    tensor([0, 1, 2])
    """
    points = as_rows("pos", pos, flatten=True)
    width = points.size(1)
    size = _per_axis("size", size, width)
    if (size <= 0).any():
        raise ValueError(f"expected size above 0 on every axis, got {size.tolist()}")
    if not len(points):
        return to_tensor(np.empty(0, np.int64), pos.device)
    start = points.amin(0) if start is None else _per_axis("start", start, width)
    end = points.amax(0) if end is None else _per_axis("end", end, width)

    extents = (end - start) / size
    if (extents <= -1).any():
        raise ValueError(f"expected end at or above start, {start.tolist()}, got {end.tolist()}")
    if not extents.isfinite().all() or math.prod(int(n) + 1 for n in extents.tolist()) >= 2**63:
        raise ValueError(f"a grid of size {size.tolist()} has more voxels than int64 can number")
    voxels = extents.long() + 1
    strides = voxels.cumprod(0) // voxels
    return (((points - start) / size).long() * strides).sum(1).to(pos.device)


@untraced
def graclus_cluster(
    row: Tensor,
    col: Tensor,
    weight: Tensor | None = None,
    num_nodes: int | None = None,
    *,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Pairs each node, in random order, with a neighbour that is still free.

    It takes the free neighbour with the heaviest edge, or a random one if there is no `weight`.
    Self-loops and edges of negative weight are ignored.

    Returns:
        [num_nodes]: the lower index of each node's pair, or its own if it stays alone.

    >>> graclus_cluster(torch.tensor([1, 2]), torch.tensor([2, 1]), num_nodes=4)
    tensor([0, 1, 1, 3])
    """
    from gdl_kit.ops._host.kernels.matching import match

    sources, targets = as_ids("row", row), as_ids("col", col)
    if len(sources) != len(targets):
        raise ValueError(
            f"expected row and col of one length, got {len(sources)} and {len(targets)}"
        )
    if num_nodes is None:
        num_nodes = max(sources.max(initial=-1), targets.max(initial=-1)) + 1
    num_nodes = _checks.as_size("num_nodes", num_nodes)
    check_range("row", sources, num_nodes)
    check_range("col", targets, num_nodes)

    random = np.random.default_rng(draw_seed(generator))
    if weight is None:
        weights = random.random(len(sources))
    else:
        weights = to_array(as_numbers("weight", weight).double())
        if weights.shape != sources.shape:
            raise ValueError(
                f"expected weight of shape [{len(sources)}], one per edge, got {list(weight.shape)}"
            )
    by_source = to_array(torch.from_numpy(sources).argsort(stable=True))
    rowptr = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=num_nodes))])
    cluster = match(rowptr, targets[by_source], weights[by_source], random.permutation(num_nodes))
    return to_tensor(cluster, row.device)


def _per_axis(name: str, values: Tensor, width: int) -> Tensor:
    values = as_numbers(name, values).reshape(-1)
    if len(values) != width:
        raise ValueError(f"expected {name} with {width} entries, one per axis, got {len(values)}")
    return values
