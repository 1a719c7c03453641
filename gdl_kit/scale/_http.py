"""An `InferenceServer` behind HTTP."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from torch import Tensor

from gdl_kit.scale._asgi import App, HttpError, Reply, Route
from gdl_kit.scale._requests import Overloaded, ServerClosed
from gdl_kit.scale._server import InferenceServer

MAX_BODY_BYTES = 65_536
MAX_NODES = 1024
_OUTCOMES = ("answered", "failed", "cancelled", "invalid", "refused")


def create_app(server: InferenceServer, hosts: Sequence[str]) -> App:
    """The web application, which accepts only requests addressed to one of `hosts`."""
    answers = _Answers()

    async def predict(body: bytes) -> Reply:
        nodes = _nodes_in(_parse(body), min(MAX_NODES, server.max_queue))
        try:
            output = await answers.ask(server.submit, nodes)
        except HttpError:
            count = server.node_count
            for node in nodes:  # only now, so that the server has counted the request as invalid
                if not 0 <= node < count:
                    raise HttpError(
                        422, f"there is no node {node}: ids end at {count - 1}"
                    ) from None
            raise
        # orjson writes null for NaN and infinity, which JSON cannot hold.
        return Reply(orjson.dumps({"nodes": nodes, "outputs": output.tolist()}))

    async def health(_: bytes) -> Reply:
        status = "closed" if server.closed else "ok"
        facts = {"status": status, "device": str(server.device), "nodes": server.node_count}
        return Reply(orjson.dumps(facts), 503 if server.closed else 200)

    async def metrics(_: bytes) -> Reply:
        text = _prometheus(server.metrics())
        return Reply(text.encode(), content_type=b"text/plain; version=0.0.4; charset=utf-8")

    routes = {
        "/predict": Route("POST", predict, MAX_BODY_BYTES),
        "/health": Route("GET", health),
        "/metrics": Route("GET", metrics),
    }
    return App(routes, hosts)


class _Answers:
    """Brings the server's answers to the event loop, which it wakes once for a whole batch.

    `asyncio.wrap_future` would wake it for each request, and each time give up Python's lock.
    """

    def __init__(self) -> None:
        self._finished: deque[asyncio.Future[None]] = deque()
        self._waking = False

    async def ask(self, submit: Callable[[Any], Future[Tensor]], request: Any) -> Tensor:
        """The result of `submit(request)`. Every failure becomes an `HttpError`."""
        waiter = asyncio.get_running_loop().create_future()
        try:
            future = submit(request)
            future.add_done_callback(partial(self._finish, waiter))
            await waiter
            return future.result()
        except (Overloaded, ServerClosed) as error:
            raise HttpError(503, str(error), [(b"retry-after", b"1")]) from None
        except asyncio.CancelledError:  # uvicorn is shutting down, and has waited long enough
            raise HttpError(503, "the server stopped before the model answered") from None
        except Exception as error:
            raise HttpError(500, f"the model failed: {type(error).__name__}: {error}") from None

    def _finish(self, waiter: asyncio.Future[None], _: Future[Tensor]) -> None:
        """Runs on the server's thread."""
        self._finished.append(waiter)
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                waiter.get_loop().call_soon_threadsafe(self._resume_waiters)

    def _resume_waiters(self) -> None:
        self._waking = False  # first, so that a waiter added from here on is not missed
        while self._finished:
            waiter = self._finished.popleft()
            if not waiter.cancelled():
                waiter.set_result(None)


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body)  # unlike orjson, it reads UTF-16 and a byte order mark
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"the body is not JSON: {error}") from None


def _nodes_in(document: Any, most: int) -> list[int]:
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or set(map(type, nodes)) != {int}:
        raise HttpError(422, 'expected {"nodes": [...]} with one or more whole numbers')
    if len(nodes) > most:
        raise HttpError(413, f"a request may name up to {most} nodes, and names {len(nodes)}")
    return nodes


def _prometheus(metrics: dict[str, Any]) -> str:
    lines = ["# TYPE gdl_requests_total counter"]
    lines += [f'gdl_requests_total{{outcome="{name}"}} {metrics[name]}' for name in _OUTCOMES]
    lines += ["# TYPE gdl_batches_total counter", f"gdl_batches_total {metrics['batches']}"]
    lines += ["# TYPE gdl_waiting_nodes gauge", f"gdl_waiting_nodes {metrics['waiting']}"]
    lines.append("# TYPE gdl_latency_seconds summary")
    for quantile, key in ((0.5, "p50_ms"), (0.99, "p99_ms")):
        seconds = "NaN" if metrics[key] is None else f"{metrics[key] / 1e3:.6f}"
        lines.append(f'gdl_latency_seconds{{quantile="{quantile}"}} {seconds}')
    return "\n".join(lines) + "\n"
