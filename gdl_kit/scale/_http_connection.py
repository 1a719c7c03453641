"""uvicorn's fast connection, with the limits and the care that it lacks.

It has no time limit on sending a request: `timeout_keep_alive` starts only after an answer, and
ends at the next byte. It accepts headers of any length and any number of requests ahead of their
answers, and it loses the body of a request that offers to upgrade to HTTP/2.
"""

import asyncio
from collections.abc import Sized

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 10.0
MAX_HEADER_BYTES = 65_536


class TimedConnection(HttpToolsProtocol):
    """Closes if no whole request arrives in time, counted from its start or its last answer."""

    _timer: asyncio.TimerHandle
    _deadline: float
    _header_bytes = 0  # received since the last piece of a body, or the end of a request

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = _JoinedWrites(transport, self.loop)  # type: ignore[assignment]
        self.flow = _PipelineFlow(transport, self.pipeline)
        self._deadline = self.loop.time() + REQUEST_SECONDS
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._check_deadline)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        try:
            self._parse(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.send_400_response("Invalid HTTP request received.")
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may have up to {MAX_HEADER_BYTES} bytes.")

    def _parse(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # Java's client and `curl --http2` make this offer. Read the request again without it.
            version = self.parser.get_http_version().encode()
            lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
            lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            self.parser.feed_data(b"\r\n".join(lines) + b"\r\n\r\n" + data[upgrade.args[0] :])

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._deadline = self.loop.time() + REQUEST_SECONDS  # cheaper than a new timer
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():  # as uvicorn does, but without a timer of its own
            self.flow.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """The server is stopping, and does not wait for the rest of a request."""
        if self._is_answering():
            super().shutdown()
        else:
            self.transport.close()

    def _check_deadline(self) -> None:
        left = REQUEST_SECONDS if self._is_answering() else self._deadline - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(left, self._check_deadline)
        else:
            self.transport.abort()  # close() would wait for a client that does not read

    def _is_answering(self) -> bool:
        if self.pipeline:  # then `cycle` is a later request, which waits for its turn
            return True
        return not (self.cycle is None or self.cycle.more_body or self.cycle.response_complete)


class _PipelineFlow(FlowControl):
    """Reads no further while requests of this connection wait for their turn."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            super().resume_reading()


class _JoinedWrites:
    """A transport that sends an answer's headers and body in one system call, and not in two."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._pieces: list[bytes] = []
        self.is_closing, self.abort = transport.is_closing, transport.abort

    def write(self, data: bytes) -> None:
        if not self._pieces:
            self._loop.call_soon(self._flush)
        self._pieces.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._pieces and not self.is_closing():
            self._transport.write(b"".join(self._pieces))
        self._pieces.clear()
