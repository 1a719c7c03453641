"""The HTTP layer as clients meet it, with uvicorn on a thread and a free loopback port."""

import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
import torch
import uvicorn

from gdl_kit import scale
from gdl_kit.scale._for_kit import TimedConnection, create_app

X = torch.tensor([[0.0, 0.1], [1.0, 2.0], [torch.nan, torch.inf], [3.0, 4.0]])


@contextmanager
def serving(model, hosts=("127.0.0.1", "localhost"), **options):
    sampler = scale.GraphSageSampler(scale.CSRTopo(torch.tensor([[0], [3]])), [1])
    with (
        scale.InferenceServer(model, X, sampler, device="cpu", **options) as server,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(server, hosts)
        config = uvicorn.Config(app, http=TimedConnection, lifespan="off", log_config=None)
        web = uvicorn.Server(config)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield SimpleNamespace(port=listener.getsockname()[1], server=server, web=web)
        finally:
            web.should_exit = True
            thread.join(60)


@pytest.fixture(scope="module")
def site():
    with serving(lambda x, adjs: x) as running:
        yield running


def ask(site, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as reply:
        return reply.status, json.loads(reply.read()), reply.headers


def request_for(node, headers=b""):
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 14\r\n"
    return head + headers + b'\r\n{"nodes": [%d]}' % node


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_answers_are_exact_with_null_for_what_is_not_finite(site):
    status, document, headers = ask(site, "/predict", '{"nodes": [2, 0]}')
    assert (status, headers["content-type"]) == (200, "application/json")
    assert (document["nodes"], document["outputs"][0]) == ([2, 0], [None, None])
    assert torch.tensor(document["outputs"][1]).equal(X[0])


@pytest.mark.parametrize(
    "model",
    [
        lambda x, adjs: x.bfloat16(),
        lambda x, adjs: x.half(),
        lambda x, adjs: x.double() / 3,
        lambda x, adjs: x.T.contiguous().T,
        lambda x, adjs: x.argmax(1),
        lambda x, adjs: x > 1,
        lambda x, adjs: x[:, None].expand(-1, 3, -1),
    ],
    ids=["bfloat16", "half", "double", "by columns", "classes", "bool", "three axes"],
)
def test_outputs_of_any_type_and_layout(model):
    with serving(model) as site:
        outputs = ask(site, "/predict", '{"nodes": [3, 1]}')[1]["outputs"]
    assert outputs == model(X[[3, 1]], None).tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bodies_as_windows_saves_them(site, encoding):
    assert ask(site, "/predict", '{"nodes": [1]}'.encode(encoding))[1]["outputs"] == [[1, 2]]


def test_paths_and_methods(site):
    assert ask(site, "/health/?verbose=1")[0] == 200
    assert ask(site, "/")[:2] == (404, {"detail": "Not Found"})
    status, _, headers = ask(site, "/predict")
    assert (status, headers["allow"]) == (405, "POST")


def test_host_names(site):
    hosts = {"LocalHost:80": 200, "127.0.0.1": 200, "localhost.example.org": 400, "": 400}
    assert {host: ask(site, "/health", Host=host)[0] for host in hosts} == hosts
    with serving(lambda x, adjs: x, hosts=["*"]) as public:
        assert ask(public, "/health", Host="example.org")[0] == 200


def test_an_offer_of_http2_is_declined_and_the_body_is_kept(site):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)
    for body in (b'{"nodes": [1]}', [b'{"nodes"', b": [1]}"]):  # a list is sent in chunks
        connection.request("POST", "/predict", body, offer)
        assert json.load(connection.getresponse())["outputs"] == [[1, 2]]
    connection.close()


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (b"GET /health HTTP/1.1\r\nCookie: ".ljust(65_537, b"a"), b"up to 65536 bytes"),
        (b"hello\r\n\r\n", b"Invalid HTTP"),
        (b"CONNECT localhost:80 HTTP/1.1\r\n\r\n", b"Invalid HTTP"),
    ],
    ids=["endless header", "not HTTP", "tunnel"],
)
def test_what_is_not_a_request_is_refused(site, sent, words):
    with socket.create_connection(("127.0.0.1", site.port), timeout=60) as client:
        client.sendall(sent)
        reply = client.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 400") and words in reply


def test_requests_sent_ahead_are_answered_in_order_and_do_not_pile_up():
    nodes, piled_up = [0, 1, 3] * 2000, []

    def model(x, adjs):
        piled_up.extend(len(each.pipeline) for each in site.web.server_state.connections)
        return x

    padding = b"Cookie: " + b"a" * 1000 + b"\r\n"

    def send():
        with suppress(OSError):
            client.sendall(b"".join(request_for(node, padding) for node in nodes))

    with (
        serving(model, max_delay_ms=0) as site,
        socket.create_connection(("127.0.0.1", site.port), timeout=60) as client,
    ):
        threading.Thread(target=send, daemon=True).start()
        with client.makefile("rb") as replies:
            for node in nodes[:600]:
                assert replies.readline() == b"HTTP/1.1 200 OK\r\n"
                length = int(http.client.parse_headers(replies)["content-length"])
                assert json.loads(replies.read(length))["nodes"] == [node]
        client.shutdown(socket.SHUT_RDWR)
    assert 0 < max(piled_up) < 2000  # of the 6,000 that were on their way


def test_overload_a_failing_model_and_a_closed_server():
    started, go_on = threading.Event(), threading.Event()

    def model(x, adjs):
        started.set()
        go_on.wait(60)
        if x[0, 0] == 3:
            raise RuntimeError("no file \udcff")  # as the name of a file can be
        return x

    with serving(model, max_queue=8, overlap=False) as site, ThreadPoolExecutor(9) as pool:
        failing = pool.submit(ask, site, "/predict", '{"nodes": [3]}')
        assert started.wait(60)
        waiting = [pool.submit(ask, site, "/predict", f'{{"nodes": [{i % 2}]}}') for i in range(8)]
        wait_until(lambda: site.server.metrics()["waiting"] == 8)
        status, _, headers = ask(site, "/predict", '{"nodes": [0]}')
        assert (status, headers["retry-after"]) == (503, "1")
        go_on.set()
        assert failing.result()[:2] == (
            500,
            {"detail": "the model failed: RuntimeError: no file ?"},
        )
        rows = [reply.result()[1]["outputs"][0] for reply in waiting]
        assert torch.tensor(rows).equal(X[:2].repeat(4, 1))
        assert ask(site, "/predict", '{"nodes": [-1]}')[0] == 422
        counts = {"answered": 8, "failed": 1, "refused": 1, "invalid": 1}
        assert counts.items() <= site.server.metrics().items()
        site.server.close()
        assert [ask(site, "/predict", '{"nodes": [0]}')[0], ask(site, "/health")[0]] == [503, 503]
