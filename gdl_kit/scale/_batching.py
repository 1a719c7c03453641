"""What all the servers share: the threads that take batches from the queue, and the counts."""

from __future__ import annotations

import os
import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import as_count
from gdl_kit.scale._arguments import Device, as_device
from gdl_kit.scale._requests import Request, RequestQueue, ServerClosed

_WINDOW = 10_000  # the metrics describe the latencies of this many of the latest requests

_Server = TypeVar("_Server", bound="BatchingServer")


class BatchingServer:
    """A subclass queues requests in `submit`, and turns a batch into `_inputs` and `_answers`.

    It calls `_start` when it is ready for them.
    """

    def __init__(
        self, device: Device, max_delay_ms: float, budget: float, max_queue: int, unit: str
    ) -> None:
        self.device = as_device(device)
        if not 0 <= max_delay_ms < 1e6 or not budget > 0:
            raise ValueError(
                "expected max_delay_ms from 0 to a million, and max_batch_size above 0; "
                f"got {max_delay_ms} and {budget}"
            )
        self.max_queue = as_count("max_queue", max_queue)
        self._queue = RequestQueue(self.max_queue, budget, max_delay_ms / 1e3, unit)
        # One batch may be in the model while another is prepared. A third would only have to wait.
        self._batch_slots = threading.Semaphore(2)
        self._prepared: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._handing_over = threading.Lock()  # held while a batch is neither queued nor running
        self._running: dict[int, list[Request]] = {}
        self._counts = dict.fromkeys(("answered", "failed", "cancelled", "invalid", "batches"), 0)
        self._latencies: deque[float] = deque(maxlen=_WINDOW)
        self._shapes: set[tuple[Any, ...]] = set()

    def _start(self, overlap: bool | None) -> None:
        has_spare_core = self.device.type != "cpu" or (os.cpu_count() or 1) > 2
        self.overlap = has_spare_core if overlap is None else bool(overlap)
        stages = [self._infer, self._prepare_ahead] if self.overlap else [self._infer]
        self._threads = [
            threading.Thread(target=stage, name=f"gdl-{stage.__name__.strip('_')}", daemon=True)
            for stage in stages
        ]
        for thread in self._threads:
            thread.start()

    def _inputs(self, batch: list[Request]) -> Any:
        """The work before the model, which may overlap with the model's on the batch before."""
        raise NotImplementedError

    def _answers(self, batch: list[Request], inputs: Any) -> Sequence[Tensor | Exception]:
        """Run the model. An exception in place of an answer fails that request alone."""
        raise NotImplementedError

    def metrics(self) -> dict[str, Any]:
        """Counts of requests by outcome, and `p50_ms` and `p99_ms` of the last 10,000 answers.

        `shapes` counts the different shapes of input that the model has been given, up to 10,000.
        """
        with self._lock:
            counts, latencies = dict(self._counts), list(self._latencies)
        p50, p99 = (
            (np.percentile(latencies, [50, 99]) * 1e3).tolist() if latencies else (None, None)
        )
        return {
            "accepted": self._queue.accepted,
            "refused": self._queue.refused,
            **counts,
            "shapes": len(self._shapes),
            "waiting": self._queue.count,
            "p50_ms": p50,
            "p99_ms": p99,
        }

    @property
    def closed(self) -> bool:
        return self._queue.closed

    def close(self, drain: bool = True, timeout: float | None = None) -> None:
        """Stop. When this returns, every request that was accepted has its answer or an error.

        Waiting requests are answered first. With `drain=False` they get `ServerClosed` instead,
        and so does any request that is unfinished after `timeout` seconds.
        """
        stopped = ServerClosed("the server was closed before it reached this request")
        self._fail(self._claim(self._queue.close(drop=not drain)), stopped)
        if threading.current_thread() in self._threads:  # from a future's callback
            return
        self._threads[0].join(timeout)
        self._fail(self._claim(self._queue.close(drop=True)), stopped)
        with self._handing_over:
            running = list(self._running.values())
        for batch in running:
            self._fail(batch, stopped)

    def __enter__(self: _Server) -> _Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _invalid(self, error: Exception) -> Future[Any]:
        """The future of a request that is refused for its content."""
        self._count("invalid", 1)
        future: Future[Tensor] = Future()
        future.set_exception(error)
        return future

    def _saw_shape(self, *sizes: Any) -> None:
        if len(self._shapes) < _WINDOW:
            self._shapes.add(sizes)

    def _batches(self) -> Iterator[tuple[list[Request], Any]]:
        """Each batch with the model's inputs, or with None if it has failed already."""
        while self._batch_slots.acquire():
            with self._handing_over:
                if not (taken := self._queue.next_batch()):
                    return
                batch, inputs = self._claim(taken), None
                self._running[id(batch)] = batch
            try:
                inputs = self._inputs(batch) if batch else None
            except BaseException as error:  # the callers get it, and the server goes on
                self._fail(batch, error)
            yield batch, inputs

    def _claim(self, requests: list[Request]) -> list[Request]:
        """Return the requests that were not cancelled. From now on they cannot be cancelled."""
        claimed = [request for request in requests if request.future.set_running_or_notify_cancel()]
        self._count("cancelled", len(requests) - len(claimed))
        return claimed

    def _prepare_ahead(self) -> None:
        for work in self._batches():
            self._prepared.put(work)
        self._prepared.put(None)

    def _infer(self) -> None:
        batches = iter(self._prepared.get, None) if self.overlap else self._batches()
        for batch, inputs in batches:
            try:
                if inputs is not None:
                    with torch.no_grad():
                        self._deliver(batch, self._answers(batch, inputs))
            except BaseException as error:
                self._fail(batch, error)
            del self._running[id(batch)], inputs
            self._batch_slots.release()

    def _deliver(self, batch: list[Request], answers: Sequence[Tensor | Exception]) -> None:
        answered = []
        for request, answer in zip(batch, answers, strict=True):
            if isinstance(answer, Exception):
                self._fail([request], answer)
            else:
                answered.append((request, answer))
        now = perf_counter()
        with self._lock:  # first, so that a caller who has an answer finds it counted
            if not answered or answered[0][0].future.done():  # close() may have run out of time
                return
            self._counts["answered"] += len(answered)
            self._counts["batches"] += 1
            self._latencies.extend([now - request.arrived for request, _ in answered])
        for request, answer in answered:
            request.future.set_result(answer)

    def _fail(self, batch: list[Request], error: BaseException) -> None:
        for request in batch:
            with suppress(InvalidStateError):
                request.future.set_exception(error)
                self._count("failed", 1)

    def _count(self, outcome: str, requests: int) -> None:
        with self._lock:
            self._counts[outcome] += requests
