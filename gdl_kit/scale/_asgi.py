"""A minimal ASGI application, with a table of routes and a check of the host name.

FastAPI takes about four times as long over a request, and Starlette twice as long. That is more
than a batched model spends on it.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

Headers = Sequence[tuple[bytes, bytes]]


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: Headers = ()


class Route(NamedTuple):
    method: str
    handle: Callable[[bytes], Awaitable[Reply]]  # is given the request's body
    max_body_bytes: int = 65_536


class HttpError(Exception):
    """Raised by a handler, to answer with this status and `{"detail": ...}`."""

    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        self.status, self.detail, self.headers = status, detail, headers


class App:
    """Accepts only requests addressed to one of `hosts`, unless these include "*".

    That check stops a web page from reaching a loopback server through DNS rebinding.
    """

    def __init__(self, routes: Mapping[str, Route], hosts: Sequence[str]) -> None:
        self._routes = routes
        self._hosts = None if "*" in hosts else {host.encode() for host in hosts}

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        try:
            headers = dict(scope["headers"])
            self._check_host(headers.get(b"host", b""))
            route = self._route_to(scope["method"], scope["path"])
            stated_length = int(headers.get(b"content-length", 0))
            body = await _read_body(receive, stated_length, route.max_body_bytes)
            reply = await route.handle(body)
        except HttpError as error:
            detail = error.detail.encode(errors="replace").decode()  # orjson refuses surrogates
            reply = Reply(orjson.dumps({"detail": detail}), error.status, headers=error.headers)
        reply_headers = [
            (b"content-type", reply.content_type),
            (b"content-length", b"%d" % len(reply.body)),
            *reply.headers,
        ]
        await send(
            {"type": "http.response.start", "status": reply.status, "headers": reply_headers}
        )
        await send({"type": "http.response.body", "body": reply.body})

    def _check_host(self, host_and_port: bytes) -> None:
        if self._hosts is not None and host_and_port.partition(b":")[0].lower() not in self._hosts:
            raise HttpError(400, "Invalid host header")

    def _route_to(self, method: str, path: str) -> Route:
        route = self._routes.get(path.rstrip("/"))
        if route is None:
            raise HttpError(404, "Not Found")
        if method != route.method:
            raise HttpError(405, "Method Not Allowed", [(b"allow", route.method.encode())])
        return route


async def _read_body(receive: Any, stated_length: int, limit: int) -> bytes:
    pieces, length = [], 0
    while max(stated_length, length) <= limit:  # a chunked request states no length
        message = await receive()
        if message["type"] == "http.disconnect":  # nobody gets this answer
            raise HttpError(400, "the connection closed before the body was complete")
        pieces.append(message["body"])
        length += len(message["body"])
        if not message["more_body"] and length <= limit:
            return b"".join(pieces)
    raise HttpError(413, f"a request may have up to {limit} bytes")
