"""The scatter ops against torch_scatter, or against PyG's own where that is not installed.

`--ops std mul` chooses the ops, and `--widths 0 5 100` the widths at which the forward and backward
pass are timed. A width of 0 stands for a vector.
"""

import argparse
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
from gdl_kit.perf._step.timing import time_calls

FEATURES = 64
NAMES = ("sum", "mean", "max", "min", "softmax", "log_softmax", "logsumexp", "std", "mul")
WIDTHS = (0, 2, 3, 7, 12, 40, 65, 256)
# A quick pair gets as many rounds as the peer fits in this time, and at least three.
MILLISECONDS_PER_PAIR = 400
# A call of the peer that takes longer is not repeated. It compiles nothing, so it needs no warm-up.
LONG_CALL_MILLISECONDS = 1000
Op = Callable[[Tensor], Tensor]


def edges_of(options: Any, nodes: int) -> Tensor:
    return _race.skewed_graph(nodes, nodes * options.edges // options.nodes).to(options.device)


def values(index: Tensor, width: int) -> Tensor:
    shape = [len(index), width] if width else [len(index)]
    # Near 1, so that a hub's product neither overflows nor sinks into slow subnormal numbers.
    return torch.empty(shape).uniform_(0.9, 1.1).to(index.device)


def call(library: Any, name: str, index: Tensor, nodes: int, src: Tensor) -> Tensor:
    result = getattr(library, f"scatter_{name}")(src, index, dim=0, dim_size=nodes)
    return result[0] if isinstance(result, tuple) else result


def portable(op: Op, src: Tensor) -> Tensor:
    with replaced(sorted_rows, "MIN_ELEMENTS", math.inf):
        return op(src)


def peers(index: Tensor, options: Any) -> tuple[str, dict[str, Op]]:
    """The peer's name, and those of the chosen ops that it has."""
    nodes = options.nodes
    if real := _race.real_extension("torch_scatter", options.device):
        return "torch_scatter", {n: partial(call, real, n, index, nodes) for n in options.ops}
    from torch_geometric import typing, utils

    typing.WITH_TORCH_SCATTER = False  # or PyG would call the kit
    reductions = ("sum", "mean", "max", "min", "mul")
    found = {n: partial(utils.scatter, index=index, dim_size=nodes, reduce=n) for n in reductions}
    found["softmax"] = partial(utils.softmax, index=index, num_nodes=nodes)
    return "PyG", {name: op for name, op in found.items() if name in options.ops}


def forward(options: Any) -> None:
    nodes, device = options.nodes, options.device
    edge_index = edges_of(options, nodes)
    src = values(edge_index[1], FEATURES)
    peer, theirs = peers(edge_index[1], options)
    graph = ops.Graph(edge_index, nodes)
    moved = {}
    _race.begin(f"Scatter ops, {FEATURES} features", device)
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
        rivals[peer] = partial(rival, src)
        times = _race.race(rivals, 1, device, warm=True)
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


def race_gradients(
    ours: Op, rival: Op, src: Tensor, upstream: Tensor, options: Any
) -> tuple[float, float]:
    """Checks that the gradients agree, and returns both times for a forward and backward pass."""
    samples = []

    def step(op: Op) -> Tensor:
        result = op(src)
        return torch.autograd.grad(result, src, upstream[: len(result)])[0]

    def sample(op: Op) -> None:
        samples.append(step(op)[:10_000].clone())

    first = [time_calls(partial(sample, op), 1, options.device)[0] for op in (ours, rival)]
    got, expected = samples
    # torch_scatter's std has no gradient in a group of one, and PyG shares one among ties.
    agree = torch.isclose(got, expected, rtol=1e-3, atol=1e-4) | expected.isnan()
    assert agree.float().mean() > 0.999, "the gradients differ"
    if first[1] > LONG_CALL_MILLISECONDS:
        again = _race.race({"kit": partial(step, ours)}, 3, options.device, warm=True)
        return again["kit"], first[1]
    rounds = max(3, min(int(MILLISECONDS_PER_PAIR / first[1]), 5 * options.rounds))
    rivals = {"kit": partial(step, ours), "peer": partial(step, rival)}
    times = _race.race(rivals, rounds, options.device, warm=True)
    return times["kit"], times["peer"]


def backward(options: Any) -> None:
    index = edges_of(options, options.nodes)[1]
    peer, theirs = peers(index, options)
    ratios: dict[str, dict[str, float]] = {name: {} for name in theirs}
    _race.begin("Scatter ops, forward and backward", options.device)
    for width in options.widths:
        src, label = values(index, width).requires_grad_(), str(width or "1-D")
        upstream = src.new_empty(max(len(src), options.nodes), *src.shape[1:]).uniform_()
        for name, rival in theirs.items():
            ours = partial(call, ops, name, index, options.nodes)
            our_time, their_time = race_gradients(ours, rival, src, upstream, options)
            _race.report(f"scatter_{name}, width {label}", our_time, peer, their_time)
            ratios[name][label] = their_time / our_time
    summarize(ratios, peer)


def summarize(ratios: dict[str, dict[str, float]], peer: str) -> None:
    widths = list(next(iter(ratios.values()), {}))
    print(f"\nForward and backward, as a ratio to {peer} at each width\n")
    print(f"| Op | Range | Worst at | {' | '.join(widths)} |")
    print("|---|--:|--:|" + "--:|" * len(widths))
    for name, by_width in ratios.items():
        worst = min(by_width, key=by_width.__getitem__)
        span = f"{by_width[worst]:.1f}x to {max(by_width.values()):.1f}x"
        cells = " | ".join(f"{ratio:.1f}" for ratio in by_width.values())
        print(f"| scatter_{name} | {span} | {worst} | {cells} |")


def growth(options: Any) -> None:
    def prepare(name: str, nodes: int) -> Callable[[], object]:
        index = edges_of(options, nodes)[1]
        return partial(call, ops, name, index, nodes, values(index, FEATURES))

    _race.begin_growth()
    for name in ("sum", "max", "softmax"):
        _race.growth(f"scatter_{name}", partial(prepare, name), options)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS)
    parser.add_argument("--ops", nargs="+", choices=NAMES, default=NAMES)
    return _race.workload(parser)


if __name__ == "__main__":
    chosen = parse_options()
    for part in (forward, backward, growth):
        if not chosen.only or part.__name__ in chosen.only:
            part(chosen)
