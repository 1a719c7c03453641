"""Starts the kind of server that suits the model and the data that `gdl-kit serve` is given."""

from __future__ import annotations

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from gdl_kit import device as devices
from gdl_kit.cli._weights import load_weights, warn_unless_finite


def start_server(options: argparse.Namespace, scratch: Path) -> tuple[Any, Any]:
    """The running server and its data. What the checks at start-up found goes to stderr."""
    device = devices.setup(options.device, verbose=False)

    from gdl_kit import scale
    from gdl_kit.perf._for_kit import load_data_to_serve, load_model_to_serve

    code = load_model_to_serve(options.model, scratch)
    weights = load_weights(options.weights)
    data, sizes = load_data_to_serve(options.graph)
    if isinstance(data, list) and len(data) == 1 and {"x", "edge_index"} <= data[0].keys():
        data = data[0]  # as from list(dataset), for a data set such as Cora
    model = _trained_model(options, code, sizes, weights)
    batching = _given(options, "max_delay_ms", "max_batch_size", "max_queue", "fixed_shapes")
    if isinstance(data, list):
        if _reads_blocks(code, model):
            raise ValueError(f"{options.model} is a model of nodes, so --graph must be one graph")
        _refuse(options, "whole graphs", "fan_out", "precompute")
        if options.cache != "0":
            raise ValueError("--cache does not apply to whole graphs")
        limits = _given(options, "max_nodes", "max_edges")
        start: Any = partial(scale.GraphServer, model, data, **limits)
    else:
        _refuse(options, "requests about nodes", "max_nodes", "max_edges")
        warn_unless_finite(options.graph, {"x": data["x"]})
        if _reads_blocks(code, model) or _accepts_blocks(code, model, data["x"]):
            _refuse(options, "a model of sampled blocks", "precompute")
            return _serve_blocks(options, code, model, data, device, batching), data
        fields = dict(data)
        if options.cache != "0":
            topology = scale.CSRTopo(data["edge_index"], num_nodes=len(data["x"]))
            fields["x"] = _cached(data["x"], topology, options.cache, device)
        fan_out = options.fan_out or -1
        start = partial(scale.NodeServer, model, fields, fan_out, precompute=options.precompute)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", scale.ServingWarning)
        server = start(device=device, **batching)
    for one in caught:
        if one.category is not scale.ServingWarning:  # the summary has its text
            warnings.showwarning(one.message, one.category, one.filename, one.lineno)
    _say(server.summary if server.exact else f"warning: {server.summary}")
    return server, data


def _trained_model(options: argparse.Namespace, code: Any, sizes: Any, weights: Any) -> Any:
    from gdl_kit.perf._for_kit import build_model

    in_features, labelled_outputs, edge_features = sizes
    outputs = options.out_features or labelled_outputs
    try:
        model = build_model(code, in_features, outputs, edge_features)
    except Exception as error:
        if outputs is None:
            raise ValueError(
                f"{options.graph} has no labels y, so --out-features is needed ({error})"
            ) from None
        raise ValueError(f"the model cannot be built: {type(error).__name__}: {error}") from None
    if not hasattr(model, "model"):  # the usual name of the model in a LightningModule
        weights = {key.removeprefix("model."): value for key, value in weights.items()}
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        hint = "" if outputs else " The data has no labels y; is --out-features needed?"
        raise ValueError(
            f"{options.weights} does not fit this model and graph.{hint} {error}"
        ) from None
    warn_unless_finite(options.weights, weights)
    return model


def _reads_blocks(code: Any, model: Any) -> bool:
    """A file with `HOPS` does, unless its `forward` plainly asks for one `edge_index`."""
    from gdl_kit.perf._for_kit import Forward

    if not isinstance(getattr(code, "HOPS", None), int):
        return False
    return hasattr(code, "prepare") or "edge_index" not in Forward(model).fields


def _accepts_blocks(code: Any, model: Any, x: Any) -> bool:
    """Whether a file with `HOPS` takes the list of blocks, though it calls it `edge_index`."""
    import torch

    from gdl_kit.scale import Adj

    loop = Adj(torch.zeros(2, 1, dtype=torch.long), torch.zeros(1, dtype=torch.long), (1, 1))
    try:
        blocks = [loop] * code.HOPS
        with torch.no_grad():
            model.eval()(x[:1].clone(), blocks)
    except Exception:
        return False
    return True


def _serve_blocks(
    options: argparse.Namespace, code: Any, model: Any, data: Any, device: Any, batching: Any
) -> Any:
    from gdl_kit import scale

    x, edge_index = data["x"], data["edge_index"]
    sizes = options.fan_out or [-1]
    if len(sizes) == 1:
        sizes = sizes * code.HOPS
    if len(sizes) != code.HOPS:
        raise ValueError(f"the model takes {code.HOPS} hops, and --fan-out gives {len(sizes)}")
    if getattr(code, "SELF_LOOPS", False):  # prepare() adds its own
        edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    topology = scale.CSRTopo(edge_index, num_nodes=len(x))

    def blocks(sample: scale.Sample) -> list[Any]:
        degree = topology.degree[sample.n_id]
        return [code.prepare(e, size, degree[: size[0]], device) for e, _, size in sample.adjs]

    start = partial(
        scale.InferenceServer,
        model,
        _cached(x, topology, options.cache, device),
        scale.GraphSageSampler(topology, sizes),
        device=device,
        prepare=blocks if hasattr(code, "prepare") else None,
        **batching,
    )
    try:
        # A trial server compiles the kernels and finds a broken model, without skewing the metrics.
        with start() as trial:
            trial.predict(int(topology.degree.argmax()))
    except Exception as error:
        raise ValueError(
            f"the model fails on a first request: {type(error).__name__}: {error}"
        ) from error
    if any(0 <= size < topology.degree.max() for size in sizes):
        _say(f"warning: With a fan-out of {sizes} answers are estimates.")
    return start()


def _cached(x: Any, topology: Any, size: str, device: Any) -> Any:
    from gdl_kit.scale import Feature

    return Feature(0, [device], size, csr_topo=topology).from_cpu_tensor(x)


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _refuse(options: argparse.Namespace, served: str, *names: str) -> None:
    for name in _given(options, *names):
        raise ValueError(f"--{name.replace('_', '-')} does not apply to {served}")


def _say(text: str) -> None:
    print(f"gdl-kit serve: {text}", file=sys.stderr)
