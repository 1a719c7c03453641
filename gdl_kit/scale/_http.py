"""A server of nodes or of whole graphs behind HTTP."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import orjson
from torch import Tensor

from gdl_kit.scale._asgi import App, HttpError, Reply, Route
from gdl_kit.scale._inbox import Inbox, LoopFuture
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
    inbox, most, count = Inbox(), min(MAX_NODES, server.max_queue), server.node_count

    async def predict(body: bytes) -> Reply:
        nodes = _nodes_in(_parse(body), most)
        for node in nodes:
            if not 0 <= node < count:
                server._count("invalid", 1)
                raise HttpError(422, f"there is no node {node}: ids end at {count - 1}")
        future = LoopFuture(inbox)
        try:
            server._submit_from_loop(nodes, future)
            outputs = await future.outcome
        except (Overloaded, ServerClosed, asyncio.CancelledError) as error:
            raise _http_error(error) from None
        if isinstance(outputs, BaseException):
            raise _http_error(outputs)
        # orjson writes null for NaN and infinity, which JSON cannot hold.
        document = {"nodes": nodes, "outputs": outputs}
        return Reply(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))

    return Route("POST", predict, MAX_BODY_BYTES)


def _route_for_graphs(server: GraphServer) -> Route:
    inbox = Inbox()

    async def predict(body: bytes) -> Reply:
        graphs = _graphs_in(_parse(body), min(MAX_GRAPHS, server.max_queue))
        futures: list[Future[Tensor]] = []
        try:
            for graph in graphs:
                futures.append(future := _submitted(server, graph))
                if future.done() and isinstance(error := future.exception(), InvalidGraph):
                    status = 413 if isinstance(error, GraphTooLarge) else 422
                    raise HttpError(status, f"graph {len(futures) - 1}: {error}")
            outputs = [(await _result_of(future, inbox)).tolist() for future in futures]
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
        raise _http_error(error) from None


async def _result_of(future: Future[Tensor], inbox: Inbox) -> Tensor:
    finished = LoopFuture(inbox)
    future.add_done_callback(finished.set_result)
    try:
        await finished.outcome
        return future.result()
    except (Exception, asyncio.CancelledError) as error:
        raise _http_error(error) from None


def _http_error(error: BaseException) -> HttpError:
    if isinstance(error, Overloaded | ServerClosed):
        return HttpError(503, str(error), [(b"retry-after", b"1")])
    if isinstance(error, asyncio.CancelledError):  # uvicorn is stopping, and has waited long enough
        return HttpError(503, "the server stopped before the model answered")
    return HttpError(500, f"the model failed: {type(error).__name__}: {error}")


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
