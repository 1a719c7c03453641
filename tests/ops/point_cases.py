"""Calls whose results are recorded from torch_cluster and torch_spline_conv."""

import inspect
from pathlib import Path

import numpy as np
import torch

RECORDING = Path(__file__).parent / "recorded" / "points.npz"
POINT_OPS = [
    "knn",
    "knn_graph",
    "radius",
    "radius_graph",
    "fps",
    "nearest",
    "grid_cluster",
    "graclus_cluster",
]
SPLINE_OPS = ["spline_basis", "spline_weighting"]


def signature(function):
    if hasattr(function, "schema"):  # TorchScript
        arguments = function.schema.arguments
        return [
            f"{a.name}={a.default_value!r}" if a.has_default_value() else a.name for a in arguments
        ]
    parameters = inspect.signature(function).parameters.values()
    return [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]


def _uniform(seed, device, dtype=torch.float32):
    random = np.random.RandomState(seed)  # the one stream that NumPy promises to keep
    return lambda *shape: torch.from_numpy(random.rand(*shape)).to(dtype).to(device)


def _as_set(pairs):
    """torch_cluster's order within a radius is that of its tree."""
    return torch.tensor(sorted(pairs.t().tolist()))


def point_results(module, device="cpu"):
    batch = torch.tensor([0] * 70 + [2] * 3 + [3] * 47).to(device)
    query_batch = torch.tensor([0] * 12 + [2] * 5 + [3] * 8).to(device)
    for width, dtype in [(1, torch.float32), (3, torch.float32), (2, torch.float64), (24, None)]:
        draw = _uniform(width, device, dtype or torch.float32)
        x, y, r = draw(120, width), draw(25, width), {1: 0.03, 2: 0.15, 3: 0.25, 24: 1.5}[width]
        for kind, bx, by in [("single", None, None), ("batched", batch, query_batch)]:
            results = {
                "knn": module.knn(x, y, 5, bx, by),
                "knn_graph": module.knn_graph(x, 4, bx),
                "knn_graph_loop": module.knn_graph(x, 3, bx, True, "target_to_source"),
                "radius": _as_set(module.radius(x, y, r, bx, by, 120)),
                "radius_graph": _as_set(module.radius_graph(x, r, bx, False, 120)),
                "radius_graph_loop": _as_set(module.radius_graph(x, r, bx, True, 120)),
                "nearest": module.nearest(x, y, bx, by),
            }
            yield from ((f"{name}_{kind}_{width}", out) for name, out in results.items())
        for ratio in (0.1, 0.3, 0.55, 1.0):
            yield f"fps_{ratio}_{width}", module.fps(x, None, ratio, False, ptr=[0, 20, 120])
        ratios = torch.tensor([0.1, 1.0, 0.5]).to(device)
        yield f"fps_each_{width}", module.fps(x, (batch - 1).clamp(0), ratios, False)
        if width < 24:
            size = draw(width) / 4 + 0.05
            yield f"grid_{width}", module.grid_cluster(x, size)
            yield f"grid_bounded_{width}", module.grid_cluster(x, size, size - 0.5, size + 0.5)
    lattice = torch.cartesian_prod(torch.arange(9.0), torch.arange(9.0)).to(device)
    yield "fps_ties", module.fps(lattice, None, 1.0, False)
    yield "fps_duplicates", module.fps(lattice[:3].repeat(2, 1), None, 1.0, False)
    yield "radius_ties", _as_set(module.radius_graph(lattice, 2.0))


def spline_results(module, device="cpu"):
    for degree in (1, 2, 3):
        for opened in ([1], [0], [1, 0], [0, 1, 1]):
            draw = _uniform(degree, device)
            sizes = torch.tensor([5, 4, 6][: len(opened)]).to(device)
            ends = torch.tensor([[0.0], [1.0]]).expand(2, len(opened)).to(device)
            pseudo = torch.cat([ends, draw(5, len(opened))]).requires_grad_()
            x, weight = draw(7, 3).requires_grad_(), draw(int(sizes.prod()), 3, 2).requires_grad_()
            is_open = torch.tensor(opened, dtype=torch.uint8).to(device)
            basis, index = module.spline_basis(pseudo, sizes, is_open, degree)
            out = module.spline_weighting(x, weight, basis, index)
            gradients = torch.autograd.grad(out, (pseudo, x, weight), draw(7, 2))
            names = ["basis", "index", "out", "pseudo_grad", "x_grad", "weight_grad"]
            for name, result in zip(names, [basis, index, out, *gradients], strict=True):
                yield f"{name}_{degree}_{''.join(map(str, opened))}", result.detach()
