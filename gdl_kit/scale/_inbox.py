"""Brings a server's answers from its thread to an event loop."""

import asyncio
from collections import deque
from concurrent.futures import InvalidStateError
from contextlib import suppress
from typing import Any


class Inbox:
    """Wakes the loop once for a batch, where `asyncio.wrap_future` does so for each request."""

    def __init__(self) -> None:
        self._arrived: deque[tuple[asyncio.Future[Any], Any]] = deque()
        self._waking = False

    def put(self, waiter: asyncio.Future[Any], outcome: Any) -> None:
        """Give the waiter a result or an exception, from any thread."""
        self._arrived.append((waiter, outcome))
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                waiter.get_loop().call_soon_threadsafe(self._hand_out)

    def _hand_out(self) -> None:
        self._waking = False  # first, so that what arrives from here on is not missed
        while self._arrived:
            waiter, outcome = self._arrived.popleft()
            if not waiter.done():
                waiter.set_result(outcome)


class LoopFuture:
    """What a server uses of `concurrent.futures.Future`, without the cost of its locks.

    Make it on the loop, and await `outcome` there. That gives the result or the exception.
    """

    __slots__ = ("_done", "_inbox", "outcome")

    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._done = inbox, False
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def set_running_or_notify_cancel(self) -> bool:
        return not self.outcome.cancelled()

    def done(self) -> bool:
        return self._done

    def set_result(self, result: Any) -> None:
        if self._done:
            raise InvalidStateError("this request has its outcome already")
        self._done = True
        self._inbox.put(self.outcome, result)

    set_exception = set_result
