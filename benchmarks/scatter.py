"""The scatter ops against torch_scatter, or against PyG's own where that is not installed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import _race
from gdl_kit import ops
from gdl_kit._internal.patching import replaced
from gdl_kit.ops._host import sorted_rows

FEATURES = 64
NAMES = ("sum", "mean", "max", "min", "softmax", "log_softmax", "logsumexp", "std", "mul")
Op = Callable[[Tensor], Tensor]


def inputs(nodes: int, device: str) -> tuple[Tensor, Tensor]:
    edge_index = _race.skewed_graph(nodes, 10 * nodes).to(device)
    # Near 1, so that a hub's product neither overflows nor sinks into slow subnormal numbers.
    return torch.empty(10 * nodes, FEATURES).uniform_(0.9, 1.1).to(device), edge_index


def call(library: Any, name: str, index: Tensor, nodes: int, src: Tensor) -> Tensor:
    result = getattr(library, f"scatter_{name}")(src, index, dim=0, dim_size=nodes)
    return result[0] if isinstance(result, tuple) else result


def portable(op: Op, src: Tensor) -> Tensor:
    with replaced(sorted_rows, "MIN_ELEMENTS", math.inf):
        return op(src)


def peers(index: Tensor, nodes: int, device: str) -> tuple[str, dict[str, Op]]:
    if real := _race.real_extension("torch_scatter", device):
        return "torch_scatter", {name: partial(call, real, name, index, nodes) for name in NAMES}
    from torch_geometric import typing, utils

    typing.WITH_TORCH_SCATTER = False  # or PyG would call the kit
    reductions = ("sum", "mean", "max", "min", "mul")
    found = {n: partial(utils.scatter, index=index, dim_size=nodes, reduce=n) for n in reductions}
    return "PyG", {**found, "softmax": partial(utils.softmax, index=index, num_nodes=nodes)}


def forward(options: Any) -> None:
    nodes, device = options.nodes, options.device
    src, edge_index = inputs(nodes, device)
    peer, theirs = peers(edge_index[1], nodes, device)
    graph = ops.Graph(edge_index, nodes)
    moved = {}
    _race.begin("Scatter ops", device)
    for name, rival in theirs.items():
        ours = partial(call, ops, name, edge_index[1], nodes)
        variants: dict[str, Op] = {"": ours}
        if name in ("sum", "mean"):
            variants[", prepared"] = partial(graph.scatter, reduce=name)
        if device == "cpu":
            variants[", portable path"] = partial(portable, ours)
        expected = rival(src)
        for op in variants.values():
            torch.testing.assert_close(op(src), expected, rtol=1e-4, atol=1e-5)
        rivals = {label: partial(op, src) for label, op in variants.items()}
        times = _race.race({**rivals, peer: partial(rival, src)}, options.rounds, device)
        for label in variants:
            _race.report(f"scatter_{name}{label}", times[label], peer, times[peer])
            if "portable" not in label:
                moved[f"scatter_{name}{label}"] = (src.nbytes + expected.nbytes) / times[label]

    target = torch.empty_like(src)
    copy = _race.race({"copy": partial(target.copy_, src)}, options.rounds, device)["copy"]
    limit = 2 * src.nbytes / copy
    shares = ", ".join(f"{name} {rate / limit:.0%}" for name, rate in moved.items())
    print(
        f"\nShare of a plain copy's {limit / 1e6:.1f} GB/s (input and result, once each): {shares}"
    )


def backward(options: Any) -> None:
    src, edge_index = inputs(options.nodes, options.device)
    peer, theirs = peers(edge_index[1], options.nodes, options.device)
    src.requires_grad_()
    _race.begin("Scatter ops, forward and backward", options.device)
    for name, rival in theirs.items():
        ours = partial(call, ops, name, edge_index[1], options.nodes)
        upstream = torch.rand_like(ours(src.detach()))

        def step(op: Op, upstream: Tensor = upstream) -> Tensor:
            return torch.autograd.grad(op(src), src, upstream)[0]

        try:
            expected = step(rival)
        except RuntimeError as error:  # some torch_scatter ops overwrite a tensor that they saved
            print(f"| scatter_{name} | | {peer} | fails: {str(error)[:60]} | |")
            continue
        # torch_scatter's std has no gradient in a group of one, and PyG shares one among ties.
        agree = torch.isclose(step(ours), expected, rtol=1e-3, atol=1e-4) | expected.isnan()
        assert agree.float().mean() > 0.9999, f"the gradients of scatter_{name} differ"
        rivals = {"kit": partial(step, ours), peer: partial(step, rival)}
        times = _race.race(rivals, min(options.rounds, 3), options.device)
        _race.report(f"scatter_{name} and its gradient", times["kit"], peer, times[peer])


def growth(options: Any) -> None:
    def prepare(name: str, nodes: int) -> Callable[[], object]:
        src, edge_index = inputs(nodes, options.device)
        return partial(call, ops, name, edge_index[1], nodes, src)

    _race.begin_growth()
    for name in ("sum", "max", "softmax"):
        _race.growth(f"scatter_{name}", partial(prepare, name), options)


if __name__ == "__main__":
    chosen = _race.workload(__doc__)
    for part in (forward, backward, growth):
        if not chosen.only or part.__name__ in chosen.only:
            part(chosen)
