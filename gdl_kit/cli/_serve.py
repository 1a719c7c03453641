"""`gdl-kit serve`: answers HTTP requests with a trained model's predictions."""

from __future__ import annotations

import argparse
import gc
import importlib.util
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from gdl_kit import device as devices
from gdl_kit.cli._dry_run import add_shared_options
from gdl_kit.cli._rehearsal import rehearse
from gdl_kit.cli._servers import start_server

_LOOPBACK = ("127.0.0.1", "localhost")
_SERVE_EXTRA = ("uvicorn", "httptools", "orjson", "safetensors")
# Well within the 10 seconds after which `docker stop` follows SIGTERM with SIGKILL.
_SHUTDOWN_SECONDS = 4


def add_command(commands: Any) -> None:
    serve = commands.add_parser(
        "serve",
        help="answer requests about a graph's nodes, or about whole graphs, over HTTP",
        description='POST {"nodes": [0, 1]} to /predict, or for a model of whole graphs '
        '{"graphs": [{"x": ..., "edge_index": ...}]}. GET /health and /metrics.',
    )
    add = serve.add_argument
    add("model", metavar="MODEL", help="a Python file with a PyG model, or gcn, sage, gat, ...")
    add("--weights", required=True, type=Path, metavar="FILE", help="a saved state_dict")
    add(
        "--graph",
        required=True,
        metavar="DATA",
        help="one graph, such as cora, or examples of whole graphs, such as mutag; or a file",
    )
    add("--out-features", type=int, metavar="N", help="needed if the graph has no labels")
    add("--device", help="cpu, cuda or hpu; by default the best there is")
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
        help="the limit on a batch: the sampled nodes that are predicted for it (50,000), "
        "or its size in typical graphs (128)",
    )
    add(
        "--max-queue",
        type=int,
        default=4096,
        help="how many nodes or graphs may wait; further requests get the status 503",
    )
    add(
        "--fixed-shapes",
        action=argparse.BooleanOptionalAction,
        help="pad batches to a few shapes; by default on Gaudi, and always for whole graphs",
    )

    add = serve.add_argument_group("for requests about nodes").add_argument
    add(
        "--fan-out",
        type=int,
        nargs="+",
        metavar="N",
        help="the neighbours to sample at each hop; by default all",
    )
    add(
        "--precompute",
        action=argparse.BooleanOptionalAction,
        help="answer from one full-graph pass; by default where sampling cannot be exact",
    )
    add("--cache", default="0", metavar="SIZE", help="features to keep on the device, such as 200M")

    add = serve.add_argument_group("for whole graphs").add_argument
    add("--max-nodes", type=int, metavar="N", help="refuse a graph with more nodes (1,024)")
    add("--max-edges", type=int, metavar="N", help="refuse a graph with more edges (8,192)")

    rehearsal = serve.add_argument_group("for a rehearsal on the emulated Gaudi")
    rehearsal.add_argument(
        "--dry-run",
        action="store_true",
        help="open no port: send the server some requests, and report as gdl-kit dry-run does",
    )
    add_shared_options(rehearsal)
    serve.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    try:
        if not all(map(importlib.util.find_spec, _SERVE_EXTRA)):
            raise ValueError("it needs the extra 'serve': pip install 'gdl-kit[serve]'")
        if options.dry_run:
            return rehearse(options)
        for name in ("release", "adapt", "strict", "json", "timeout"):
            if getattr(options, name):
                raise ValueError(f"--{name} applies only with --dry-run")
        if not 0 <= options.port < 2**16:
            raise ValueError(f"--port must be from 0 to 65535, got {options.port}")
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        with (
            socket.create_server((options.host, options.port), family=family) as listener,
            tempfile.TemporaryDirectory() as scratch,
        ):
            server, _ = start_server(options, Path(scratch))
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
    gc.set_threshold(50_000)  # the requests of one batch would set off several collections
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
