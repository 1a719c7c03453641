"""`gdl-kit serve`: answers HTTP requests with a trained model's predictions on a graph."""

from __future__ import annotations

import argparse
import gc
import importlib.util
import math
import pickle
import socket
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from gdl_kit import device as devices

_LOOPBACK = ("127.0.0.1", "localhost")
_SERVE_EXTRA = ("uvicorn", "httptools", "orjson", "safetensors")
# Well within the 10 seconds after which `docker stop` follows SIGTERM with SIGKILL.
_SHUTDOWN_SECONDS = 4


def add_command(commands: Any) -> None:
    serve = commands.add_parser(
        "serve",
        help="answer requests about a graph's nodes over HTTP",
        description='POST {"nodes": [0, 1]} to /predict. GET /health and /metrics.',
    )
    add = serve.add_argument
    add("model", metavar="MODEL", help="gcn, sage, gat, ..., or a Python file; see the docs")
    add("--weights", required=True, type=Path, metavar="FILE", help="a saved state_dict")
    add("--graph", required=True, metavar="DATA", help="cora, ..., or a .pt or .npz file")
    add("--out-features", type=int, metavar="N", help="needed if the graph has no labels")
    add(
        "--fan-out",
        type=int,
        nargs="+",
        metavar="N",
        help="the neighbours to sample at each hop; by default all",
    )
    add("--device", help="cpu, cuda or hpu; by default the best there is")
    add("--cache", default="0", metavar="SIZE", help="features to keep on the device, such as 200M")
    add(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; there is no authentication, so change it with care",
    )
    add("--port", type=int, default=8000, help="0 chooses a free port")
    add("--max-delay-ms", type=float, default=1.0, help="how long a request waits for others")
    add(
        "--max-batch-size",
        type=float,
        default=50_000,
        help="the limit on the number of sampled nodes that is predicted for a batch",
    )
    add(
        "--max-queue",
        type=int,
        default=4096,
        help="how many nodes may wait; further requests get the status 503",
    )
    serve.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    try:
        if not all(map(importlib.util.find_spec, _SERVE_EXTRA)):
            raise ValueError("it needs the extra 'serve': pip install 'gdl-kit[serve]'")
        if not 0 <= options.port < 2**16:
            raise ValueError(f"--port must be from 0 to 65535, got {options.port}")
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        with (
            socket.create_server((options.host, options.port), family=family) as listener,
            tempfile.TemporaryDirectory() as scratch,
        ):
            server = _start(options, Path(scratch))
            try:
                _listen(server, listener, options.host)
            finally:
                server.close(drain=False, timeout=1)  # no client is waiting any more
    except (ValueError, devices.DeviceError) as error:
        print(f"gdl-kit serve: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        pass
    return 0


def _listen(server: Any, listener: socket.socket, host: str) -> None:
    import signal

    import uvicorn

    from gdl_kit.scale._for_kit import TimedConnection, create_app

    if host not in _LOOPBACK:
        print(
            f"On {host} there is neither authentication nor a check of host names.",
            file=sys.stderr,
        )
    app = create_app(server, _LOOPBACK if host in _LOOPBACK else ["*"])
    # uvicorn finishes its requests, and then passes the signal on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    gc.collect()
    gc.freeze()  # or every full collection walks all of torch, while the requests wait
    print(f"Serving on http://{address}:{listener.getsockname()[1]}", flush=True)
    config = uvicorn.Config(
        app,
        http=TimedConnection,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _start(options: argparse.Namespace, scratch: Path) -> Any:
    device = devices.setup(options.device, verbose=False)

    from gdl_kit import scale
    from gdl_kit.perf._for_kit import load_graph_to_serve, load_model_to_serve

    code, weights = load_model_to_serve(options.model, scratch), _load_weights(options.weights)
    x, edge_index, outputs = load_graph_to_serve(options.graph)
    if not options.out_features and outputs is None:
        raise ValueError(f"{options.graph} has no labels y, so --out-features is needed")
    model = code.Model(x.size(1), options.out_features or outputs)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"{options.weights} does not fit this model and graph. {error}") from None
    _warn_unless_finite(options.weights, weights)
    _warn_unless_finite(options.graph, {"x": x})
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
        scale.Feature(0, [device], options.cache, csr_topo=topology).from_cpu_tensor(x),
        scale.GraphSageSampler(topology, sizes),
        device=device,
        max_delay_ms=options.max_delay_ms,
        max_batch_size=options.max_batch_size,
        max_queue=options.max_queue,
        prepare=blocks if hasattr(code, "prepare") else None,
    )
    try:
        # A trial server compiles the kernels and finds a broken model, without skewing the metrics.
        with start() as trial:
            trial.predict(int(topology.degree.argmax()))
    except Exception as error:
        raise ValueError(
            f"the model fails on a first request: {type(error).__name__}: {error}"
        ) from None
    return start()


def _warn_unless_finite(source: str | Path, values: dict[str, Any]) -> None:
    import torch

    def is_finite(tensor: torch.Tensor) -> bool:
        return all(map(math.isfinite, tensor.aminmax()))  # isfinite() would make a second table

    names = [
        name
        for name, value in values.items()
        if torch.is_tensor(value)
        and value.is_floating_point()
        and value.layout == torch.strided
        and value.numel() > 0
        and not is_finite(value)
    ]
    if names:
        print(
            f"gdl-kit serve: warning: {source} has NaN or infinite values in {', '.join(names)}. "
            "Answers that depend on them may be null or wrong.",
            file=sys.stderr,
        )


def _seems_truncated(path: Path) -> bool:
    """For a file that does not load: whether it starts as one of torch or safetensors does."""
    with path.open("rb") as file:
        start = file.read(9)
    if len(start) < 9 or start.startswith(b"PK\x03\x04"):
        return not zipfile.is_zipfile(path)  # an archive ends with its table of contents
    return start.endswith(b"\0\0{")  # the length of a header, and then its JSON


def _load_weights(path: Path) -> dict[str, Any]:
    """Read a state_dict, without unpickling anything that could run code."""
    import safetensors.torch
    import torch

    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    advice = "Save it with torch.save(model.state_dict(), path), or with safetensors."
    try:
        if zipfile.is_zipfile(path):
            weights = torch.load(path, map_location="cpu", weights_only=True)
        else:  # which also keeps torch's older, unsafe formats out
            weights = safetensors.torch.load_file(path)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds objects that would have to run code to load. {advice}"
        ) from None
    except (RuntimeError, safetensors.SafetensorError) as error:
        if _seems_truncated(path):
            raise ValueError(
                f"{path} is truncated or damaged: it ends after {path.stat().st_size:,} bytes. "
                "Copy or save it again."
            ) from None
        raise ValueError(f"{path} cannot be read as weights ({error}). {advice}") from None
    for wrapper in ("state_dict", "model_state_dict", "model"):  # a training checkpoint
        if isinstance(weights, dict) and isinstance(weights.get(wrapper), dict):
            weights = weights[wrapper]
    if not isinstance(weights, dict) or not all(isinstance(key, str) for key in weights):
        raise ValueError(f"{path} holds a {type(weights).__name__}, not a state_dict. {advice}")
    for prefix in ("module.", "_orig_mod.", "module."):  # left by DDP and by torch.compile
        if weights and all(key.startswith(prefix) for key in weights):
            weights = {key.removeprefix(prefix): value for key, value in weights.items()}
    return weights
