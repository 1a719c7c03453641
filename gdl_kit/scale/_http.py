"""A server of nodes or of whole graphs behind HTTP."""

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
from gdl_kit.scale._plain.graph_format import GraphTooLarge, InvalidGraph
from gdl_kit.scale._plain.graph_server import GraphServer
from gdl_kit.scale._requests import Overloaded, ServerClosed
from gdl_kit.scale._server import ServerOfNodes

MAX_BODY_BYTES = 65_536
MAX_NODES = 1024
MAX_GRAPHS = 256
_BYTES_A_NUMBER = 32  # in JSON, with its separator and some indentation
_OUTCOMES = ("answered", "failed", "cancelled", "invalid", "refused")


def create_app(server: ServerOfNodes | GraphServer, hosts: Sequence[str]) -> App:
    """The web application, which accepts only requests addressed to one of `hosts`."""
    served: dict[str, Any]
    if isinstance(server, GraphServer):
        predict, unit = _route_for_graphs(server), "graphs"
        limits = {"max_nodes": server.max_nodes, "max_edges": server.max_edges}
        served = {"fields": server.fields, **limits, "max_bytes": predict.max_body_bytes}
    else:
        predict, unit, served = _route_for_nodes(server), "nodes", {"nodes": server.node_count}

    async def health(_: bytes) -> Reply:
        status = "closed" if server.closed else "ok"
        facts = {"status": status, "device": str(server.device), **served}
        return Reply(orjson.dumps(facts), 503 if server.closed else 200)

    async def metrics(_: bytes) -> Reply:
        text = _prometheus(server.metrics(), unit)
        return Reply(text.encode(), content_type=b"text/plain; version=0.0.4; charset=utf-8")

    routes = {
        "/predict": predict,
        "/health": Route("GET", health),
        "/metrics": Route("GET", metrics),
    }
    return App(routes, hosts)


def _route_for_nodes(server: ServerOfNodes) -> Route:
    answers = _Answers()

    async def predict(body: bytes) -> Reply:
        nodes = _nodes_in(_parse(body), min(MAX_NODES, server.max_queue))
        try:
            outputs = await answers.ask(server._submit_for_lists, nodes)
        except HttpError:
            count = server.node_count
            for node in nodes:  # only now, so that the server has counted the request as invalid
                if not 0 <= node < count:
                    raise HttpError(
                        422, f"there is no node {node}: ids end at {count - 1}"
                    ) from None
            raise
        # orjson writes null for NaN and infinity, which JSON cannot hold.
        return Reply(orjson.dumps({"nodes": nodes, "outputs": outputs}))

    return Route("POST", predict, MAX_BODY_BYTES)


def _route_for_graphs(server: GraphServer) -> Route:
    answers = _Answers()

    async def predict(body: bytes) -> Reply:
        graphs = _graphs_in(_parse(body), min(MAX_GRAPHS, server.max_queue))
        futures: list[Future[Tensor]] = []
        try:
            for graph in graphs:
                futures.append(future := _submitted(server, graph))
                if future.done() and isinstance(error := future.exception(), InvalidGraph):
                    status = 413 if isinstance(error, GraphTooLarge) else 422
                    raise HttpError(status, f"graph {len(futures) - 1}: {error}")
            outputs = [(await answers.ask(lambda one: one, future)).tolist() for future in futures]
        except HttpError:
            for future in futures:
                future.cancel()
            raise
        return Reply(orjson.dumps({"outputs": outputs}))

    largest_graph = _BYTES_A_NUMBER * server._format.most_numbers()
    return Route("POST", predict, max(largest_graph, 2**22))


def _submitted(server: GraphServer, graph: Any) -> Future[Tensor]:
    try:
        return server.submit(graph)
    except (Overloaded, ServerClosed) as error:
        raise _try_later(error) from None


def _try_later(error: Exception) -> HttpError:
    return HttpError(503, str(error), [(b"retry-after", b"1")])


class _Answers:
    """Brings the server's answers to the event loop, which it wakes once for a whole batch.

    `asyncio.wrap_future` would wake it for each request, and each time give up Python's lock.
    """

    def __init__(self) -> None:
        self._finished: deque[asyncio.Future[None]] = deque()
        self._waking = False

    async def ask(self, submit: Callable[[Any], Future[Any]], request: Any) -> Any:
        """The result of `submit(request)`. Every failure becomes an `HttpError`."""
        waiter = asyncio.get_running_loop().create_future()
        try:
            future = submit(request)
            future.add_done_callback(partial(self._finish, waiter))
            await waiter
            return future.result()
        except (Overloaded, ServerClosed) as error:
            raise _try_later(error) from None
        except asyncio.CancelledError:  # uvicorn is shutting down, and has waited long enough
            raise HttpError(503, "the server stopped before the model answered") from None
        except Exception as error:
            raise HttpError(500, f"the model failed: {type(error).__name__}: {error}") from None

    def _finish(self, waiter: asyncio.Future[None], _: Future[Any]) -> None:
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


def _graphs_in(document: Any, most: int) -> list[Any]:
    graphs = document.get("graphs") if isinstance(document, dict) else None
    if not isinstance(graphs, list) or not graphs:
        raise HttpError(422, 'expected {"graphs": [{...}]} with one or more graphs')
    if len(graphs) > most:
        raise HttpError(413, f"a request may hold up to {most} graphs, and holds {len(graphs)}")
    return graphs


def _prometheus(metrics: dict[str, Any], unit: str) -> str:
    lines = ["# TYPE gdl_requests_total counter"]
    lines += [f'gdl_requests_total{{outcome="{name}"}} {metrics[name]}' for name in _OUTCOMES]
    lines += ["# TYPE gdl_batches_total counter", f"gdl_batches_total {metrics['batches']}"]
    lines += [f"# TYPE gdl_waiting_{unit} gauge", f"gdl_waiting_{unit} {metrics['waiting']}"]
    lines += ["# TYPE gdl_input_shapes gauge", f"gdl_input_shapes {metrics['shapes']}"]
    lines.append("# TYPE gdl_latency_seconds summary")
    for quantile, key in ((0.5, "p50_ms"), (0.99, "p99_ms")):
        seconds = "NaN" if metrics[key] is None else f"{metrics[key] / 1e3:.6f}"
        lines.append(f'gdl_latency_seconds{{quantile="{quantile}"}} {seconds}')
    return "\n".join(lines) + "\n"
