"""The server's bounded queue, which hands out batches."""

import threading
from collections import deque
from concurrent.futures import Future
from time import perf_counter
from typing import Any, NamedTuple

from gdl_kit.scale._inbox import LoopFuture


class Overloaded(RuntimeError):
    """The queue is full, and the request was not taken. Try again later."""

    __module__ = "gdl_kit.scale"


class ServerClosed(RuntimeError):
    """The server has stopped, or stopped before it reached this request."""

    __module__ = "gdl_kit.scale"


class Request(NamedTuple):
    future: Future[Any] | LoopFuture
    items: list[Any]  # the ids of nodes, or one whole graph
    single: bool  # one id, so its answer has no leading axis
    size: float  # its share of a batch's budget, such as the predicted number of sampled nodes
    arrived: float
    as_array: bool = False  # its answer is to be a NumPy array, and not a tensor


class RequestQueue:
    def __init__(self, capacity: int, budget: float, delay: float, unit: str) -> None:
        self._capacity, self._budget, self._delay, self._unit = capacity, budget, delay, unit
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._waiting: deque[Request] = deque()
        self._size = 0.0
        self.count = self.accepted = self.refused = 0
        self.closed = False

    def put(self, request: Request) -> None:
        with self._lock:
            if self.closed:
                raise ServerClosed("the server is closed")
            if self.count + len(request.items) > self._capacity:
                self.refused += 1
                raise Overloaded(f"{self.count} {self._unit} are waiting already")
            wake = not self._waiting or self._size < self._budget <= self._size + request.size
            self._waiting.append(request)
            self._size += request.size
            self.count += len(request.items)
            self.accepted += 1
            if wake:
                self._changed.notify()

    def next_batch(self) -> list[Request]:
        """Wait until the oldest request is due or the waiting ones fill the budget.

        The batch is empty once the queue is closed and no request is left.
        """
        with self._lock:
            while not self.closed:
                left = (
                    self._waiting[0].arrived + self._delay - perf_counter()
                    if self._waiting
                    else None
                )
                if left is not None and (left <= 0 or self._size >= self._budget):
                    break
                self._changed.wait(left)
            batch, size = [], 0.0
            # A request that is over the budget by itself gets a batch of its own.
            while self._waiting and (not size or size + self._waiting[0].size <= self._budget):
                request = self._waiting.popleft()
                batch.append(request)
                size += request.size
                self.count -= len(request.items)
            self._size = self._size - size if self._waiting else 0.0
            return batch

    def close(self, drop: bool) -> list[Request]:
        """Accept no more requests. With `drop`, also remove the waiting ones and return them."""
        with self._lock:
            self.closed, dropped = True, []
            if drop:
                dropped, self.count = list(self._waiting), 0
                self._waiting.clear()
            self._changed.notify_all()
            return dropped
