import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import torch

from gdl_kit.scale import (
    Feature,
    GraphSageSampler,
    InferenceServer,
    Overloaded,
    ServerClosed,
    poisson_load,
    sampled_graph_size,
)
from tests.scale.graphs import NODES, Sage, X, full_inference, topology

WAIT = 120  # seconds; every wait ends as soon as its condition holds
NEVER = 999_000  # milliseconds


class Spy:
    """A model that records its batches, and can be held up."""

    def __init__(self, open_=True):
        self.model, self.shapes = Sage(), []
        self.entered, self.gate = threading.Event(), threading.Event()
        if open_:
            self.gate.set()

    def __call__(self, x, adjs):
        self.shapes.append((len(x), *((adj.size, len(adj.e_id)) for adj in adjs)))
        self.entered.set()
        self.gate.wait(WAIT)
        return self.model(x, adjs)


def serve(model, **options):
    options.setdefault("overlap", True)
    return InferenceServer(
        model, X, GraphSageSampler(topology(), [-1, -1]), device="cpu", **options
    )


@pytest.mark.parametrize(("fixed_shapes", "overlap"), [(False, False), (True, True)])
def test_answers_equal_full_graph_inference(device, fixed_shapes, overlap):
    feature = Feature(0, [device], "2K", csr_topo=topology()).from_cpu_tensor(X)
    sampler, expected = GraphSageSampler(topology(), [-1, -1]), full_inference()
    options = {
        "device": device,
        "fixed_shapes": fixed_shapes,
        "overlap": overlap,
        "max_batch_size": 3000,
    }
    with (
        InferenceServer(Sage(), feature, sampler, **options) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        several = server.submit(torch.tensor([9, 2, 9]))
        answers = torch.stack(list(pool.map(server.predict, range(NODES))))
        hub = [int(topology().degree.argmax())] * 700  # more targets than the graph has nodes
        torch.testing.assert_close(server.predict(hub), expected[hub], rtol=1e-4, atol=1e-4)
        assert server.predict(torch.tensor(4)).shape == (3,)
    torch.testing.assert_close(answers, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(several.result(), expected[[9, 2, 9]], rtol=1e-4, atol=1e-4)
    assert server.metrics()["answered"] == server.metrics()["accepted"] == NODES + 3


def test_a_request_gets_a_standard_future():
    with serve(Sage()) as server:
        assert type(server.submit(0)) is Future


def test_fixed_shapes_are_few():
    counts = []
    for fixed_shapes in (False, True):
        with serve(spy := Spy(), fixed_shapes=fixed_shapes, max_delay_ms=0) as server:
            for size in range(1, 100):
                server.predict(torch.arange(size, 2 * size))
        counts.append(len(set(spy.shapes)))
    assert counts[0] == 99
    assert counts[1] <= 6


def test_a_batch_closes_at_its_budget_or_its_deadline():
    size = float(sampled_graph_size(topology(), [-1, -1])[0])
    with serve(spy := Spy(), max_delay_ms=NEVER, max_batch_size=4 * size) as server:
        futures = [server.submit(0) for _ in range(9)]
        futures[7].result(WAIT)
        assert not futures[8].done()
    assert [shape[2][0][1] for shape in spy.shapes] == [4, 4, 1]
    with serve(Spy(), max_delay_ms=5) as server:
        assert server.predict(0, WAIT).shape == (3,)


def test_the_next_batch_is_sampled_while_the_model_runs():
    prepared = threading.Semaphore(0)
    with serve(spy := Spy(open_=False), prepare=lambda s: prepared.release() or s.adjs) as server:
        first = server.submit(0)
        assert spy.entered.wait(WAIT)
        server.submit(1)
        assert all(prepared.acquire(timeout=WAIT) for _ in range(2))
        assert not first.done()
        spy.gate.set()


@pytest.mark.parametrize(
    "bad", [NODES, -1, 2**70, 1.5, "3", None, True, [], [0, NODES], [[0]], [0] * 5000]
)
def test_a_bad_request_fails_alone(bad):
    with serve(Sage(), max_delay_ms=NEVER) as server:
        futures = [server.submit(nodes) for nodes in (1, bad, 2)]
    assert isinstance(futures[1].exception(), IndexError | TypeError | ValueError)
    torch.testing.assert_close(
        torch.stack([f.result() for f in futures[::2]]), full_inference()[1:3]
    )


@pytest.mark.parametrize("stage", ["model", "prepare"])
def test_an_error_fails_its_batch_and_the_server_goes_on(stage):
    faults, model = [KeyError("broken")], Sage()

    def once(value):
        if faults:
            raise faults.pop()
        return value

    if stage == "model":
        server = serve(lambda x, adjs: once(model(x, adjs)))
    else:
        server = serve(model, prepare=lambda sample: once(sample.adjs))
    with server:
        assert isinstance(server.submit(0).exception(WAIT), KeyError)
        assert server.predict(0, WAIT).shape == (3,)
    assert (server.metrics()["failed"], server.metrics()["answered"]) == (1, 1)


def fill(server):
    futures = []
    with pytest.raises(Overloaded):
        for _ in range(1000):
            futures.append(server.submit(0))
    return futures


def test_overload_is_refused_and_all_that_was_taken_is_answered():
    with serve(spy := Spy(open_=False), max_queue=20) as server:
        futures = fill(server)
        assert 20 <= len(futures) <= 60
        spy.gate.set()
    assert all(future.result(0).shape == (3,) for future in futures)
    assert (server.metrics()["refused"], server.metrics()["waiting"]) == (1, 0)
    with pytest.raises(ServerClosed):
        server.submit(0)


def test_closing_without_draining_fails_what_waits():
    server = serve(Sage(), max_delay_ms=NEVER)
    futures = [server.submit(node) for node in range(5)]
    assert futures.pop().cancel()
    server.close(drain=False)
    assert all(isinstance(future.exception(0), ServerClosed) for future in futures)
    assert (server.metrics()["failed"], server.metrics()["cancelled"]) == (4, 1)
    assert not any(thread.is_alive() for thread in server._threads)


def test_closing_does_not_wait_for_ever_on_a_stuck_model():
    server = serve(spy := Spy(open_=False), max_queue=20)
    futures = [server.submit(0)]
    assert spy.entered.wait(WAIT)
    futures += fill(server)
    server.close(timeout=0.1)
    assert all(isinstance(future.exception(0), ServerClosed) for future in futures)
    spy.gate.set()
    server.close()
    assert server.metrics()["failed"] == server.metrics()["accepted"] == len(futures)


def test_a_cancelled_request_leaves_the_others_their_own_answers():
    with serve(Sage(), max_delay_ms=NEVER) as server:
        futures = [server.submit(node) for node in range(3)]
        assert futures[0].cancel()
    torch.testing.assert_close(futures[2].result(), full_inference()[2])


def test_the_load_generator_accounts_for_every_request():
    def submit(node):
        future = Future()
        if node == 1:
            raise Overloaded
        if node == 2:
            future.set_exception(KeyError())
        elif node != 3:
            future.set_result(node)
        return future

    load = poisson_load(submit, [0, 1, 2, 3, 4], 1000, 0.1, patience=0)
    assert load[:5] == (100, 40, 20, 20, 20)
    with serve(Sage(), max_queue=10) as server:
        load = poisson_load(server.submit, range(NODES), 20_000, 0.1)
    metrics = server.metrics()
    assert load[:5] == (2000, metrics["answered"], metrics["refused"], 0, 0)
