"""Limits on the time that a request takes to arrive, and on the size of its headers.

uvicorn has no option for either. Its `timeout_keep_alive` starts only after an answer and ends at
the next byte, and with httptools it accepts headers of any length.
"""

import asyncio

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
        self._deadline = self.loop.time() + REQUEST_SECONDS
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._check_deadline)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may have up to {MAX_HEADER_BYTES} bytes.")

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._deadline = self.loop.time() + REQUEST_SECONDS  # cheaper than a new timer
        super().on_response_complete()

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
