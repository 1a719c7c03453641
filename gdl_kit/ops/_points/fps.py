"""Farthest point sampling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.arrays import draw_seed, to_array, to_tensor, untraced
from gdl_kit.ops._host.threads import in_parallel
from gdl_kit.ops._points.forest import Forest
from gdl_kit.ops._points.inputs import as_batch, as_numbers, as_points, ptr_to_batch


@untraced
def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | Sequence[int] | None = None,
    *,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Farthest point sampling: picks ceil(ratio * n) points from each cloud of n points.

    Each pick is the point that is farthest from the earlier picks, and ties go to the lowest index.
    Once every distinct position is taken, the cloud's first point repeats, as in torch_cluster.

    Args:
        src: [N, ...], the points.
        batch: [N], sorted: the cloud of each point.
        ratio: In (0, 1], 0.5 if left out. A tensor may hold one for each cloud.
        random_start: Start from a random point of each cloud, not from its first.
        batch_size: The number of clouds; only checked.
        ptr: The clouds' boundaries, from 0 to N. Takes the place of `batch`.
        generator: Draws the starts; torch's global one if left out.

    Returns:
        Indices into `src`, cloud by cloud, in the order in which they were picked.

    >>> fps(torch.tensor([0.0, 1.0, 4.0, 9.0]), ratio=0.75, random_start=False).tolist()
    [0, 3, 2]
    """
    from gdl_kit.ops._host.kernels.farthest_points import sample

    points = as_points("src", src, flatten=True)
    if ptr is not None:
        batch, batch_size = ptr_to_batch("ptr", ptr, len(points)), len(ptr) - 1
    clouds = as_batch("batch", batch, len(points), batch_size)
    ratios = _as_ratios(0.5 if ratio is None else ratio)
    if not len(points):
        return to_tensor(np.empty(0, np.int64), src.device)
    cloud_count = clouds[-1] + 1 if batch_size is None else int(batch_size)
    if len(ratios) not in (1, cloud_count):
        raise ValueError(f"expected one ratio, or {cloud_count}, one per cloud; got {len(ratios)}")

    forest = Forest(points, clouds)
    sizes = np.diff(forest.ptr)
    if len(ratios) > 1:
        ratios = ratios[forest.clouds]
    counts = np.ceil(sizes.astype(ratios.dtype) * ratios).astype(np.int64).clip(1, sizes)
    out_ptr = np.concatenate([[0], np.cumsum(counts)])
    starts = forest.ptr[:-1]
    if random_start:
        starts = starts + np.random.default_rng(draw_seed(generator)).integers(sizes)
    out = np.empty(out_ptr[-1], np.int64)
    in_parallel(sample, len(sizes), *forest.trees, points, starts, out_ptr, out, grain=2)
    return to_tensor(out, src.device)


def _as_ratios(ratio: Tensor | float) -> np.ndarray:
    given = as_numbers("ratio", torch.as_tensor(ratio))
    # Use the same precision as torch_cluster, since ceil(ratio * n) can depend on it.
    precise = given.dim() > 0 and given.dtype == torch.float64
    ratios = to_array(given if precise else given.float()).reshape(-1)
    outside = ratios[(ratios <= 0) | (ratios > 1)]
    if len(outside):
        raise ValueError(f"expected ratio above 0 and at most 1, got {outside[0]:g}")
    return ratios
