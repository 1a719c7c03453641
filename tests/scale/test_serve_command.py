"""`gdl-kit serve` as a real process, on a free port of the loopback interface."""

import http.client
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

from gdl_kit import perf
from gdl_kit.cli import main
from gdl_kit.cli._weights import load_weights, warn_unless_finite
from tests.scale.graphs import EDGES, NODES, X


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    model = perf.interpret(perf.copy_models(folder, "gcn")["gcn"], 8, 3).eval()
    torch.save(model.state_dict(), folder / "weights.pt")
    torch.save({"x": X, "edge_index": EDGES}, folder / "graph.pt")
    words = ["--graph", str(folder / "graph.pt"), "--out-features=3", "--device=cpu", "--port=0"]
    return folder, words, model(X, EDGES).detach()


@pytest.fixture(scope="module")
def served(files):
    folder, words, _ = files
    command = [
        sys.executable,
        "-m",
        "gdl_kit.cli",
        "serve",
        "gcn",
        "--weights",
        folder / "weights.pt",
    ]
    with subprocess.Popen([*command, *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            address, _, port = process.stdout.readline().rpartition(":")
            assert address == "Serving on http://127.0.0.1"

            def ask(path, body=None, **headers):
                connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=120)
                connection.request("GET" if body is None else "POST", path, body, headers)
                with connection.getresponse() as reply:
                    return reply.status, reply.read().decode()

            yield ask
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_answers_equal_full_graph_inference(served, files):
    bodies = [json.dumps({"nodes": part.tolist()}) for part in torch.arange(NODES).split(10)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda body: served("/predict", body), bodies))
    rows = [row for _, text in replies for row in json.loads(text)["outputs"]]
    torch.testing.assert_close(torch.tensor(rows), files[2], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"nodes": [1, 300]}', 422, "no node 300"),
        (f'{{"nodes": [{10**30}]}}', 422, "no node 1000"),
        ('{"nodes": [true]}', 422, "whole numbers"),
        ('{"nodes": []}', 422, "one or more"),
        ("[1]", 422, "expected"),
        ("{nodes", 400, "not JSON"),
        ("[" * 50_000, 400, "not JSON"),
        (json.dumps({"nodes": [0] * 1025}), 413, "up to 1024 nodes"),
        (" " * 70_000, 413, "up to 65536 bytes"),
        ([b" " * 70_000], 413, "up to 65536 bytes"),  # chunked
    ],
    ids=range(10),
)
def test_bad_requests(served, body, status, words):
    got, text = served("/predict", body)
    assert (got, words in text) == (status, True), text
    assert served("/predict", '{"nodes": [0]}')[0] == 200


def test_health_metrics_and_foreign_host_names(served):
    assert json.loads(served("/health")[1]) == {"status": "ok", "device": "cpu", "nodes": NODES}

    def answered():
        lines = served("/metrics")[1].splitlines()
        return next(int(line.split()[1]) for line in lines if 'outcome="answered"' in line)

    before = answered()
    served("/predict", '{"nodes": [0, 1]}')
    assert answered() == before + 1
    assert served("/health", Host="example.org")[0] == 400


def test_weights_as_people_save_them(tmp_path):
    state = torch.nn.Linear(2, 2).state_dict()
    safetensors.torch.save_file(state, tmp_path / "a")
    torch.save({"epoch": 3, "model": {f"module.{k}": v for k, v in state.items()}}, tmp_path / "b")
    for name in "ab":
        torch.testing.assert_close(load_weights(tmp_path / name), dict(state))


class Payload:
    def __reduce__(self):
        return print, ("this must not run",)


@pytest.mark.parametrize(
    ("stored", "zipped", "words"),
    [
        ({"w": Payload()}, True, "would have to run code"),
        ({"w": Payload()}, False, "cannot be read as weights"),
        ({"w": torch.ones(1)}, True, "does not fit this model"),
        (torch.ones(1), True, "not a state_dict"),
    ],
)
def test_bad_weights(files, tmp_path, capsys, monkeypatch, stored, zipped, words):
    monkeypatch.setattr("gdl_kit.device._chosen", None)  # put back afterwards
    torch.save(stored, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    assert main(["serve", "gcn", "--weights", str(tmp_path / "w.pt"), *files[1]]) == 2
    printed = capsys.readouterr()
    assert (printed.out, words in printed.err) == ("", True), printed.err


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_truncated_checkpoint_is_called_truncated(tmp_path, save):
    path = tmp_path / "weights"
    save(torch.nn.Linear(64, 64).state_dict(), path)
    whole = path.read_bytes()
    for length in (0, 3, 20, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"truncated or damaged: it ends after {length:,} "):
            load_weights(path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_only_values_that_are_not_finite_are_warned_of(capsys, dtype):
    weights = {"a": X.to(dtype), "empty": X[:0], "steps": torch.tensor(3), "extra": {}}
    warn_unless_finite("w.pt", weights)
    assert capsys.readouterr().err == ""
    for bad in ("nan", "inf", "-inf"):
        weights[bad] = X.to(dtype, copy=True)
        weights[bad][100, 3] = float(bad)
    warn_unless_finite("w.pt", weights)
    assert "w.pt has NaN or infinite values in nan, inf, -inf." in capsys.readouterr().err


MODEL_THAT_STICKS = """
import threading, torch
HOPS = 1
class Model(torch.nn.Linear):
    def forward(self, x, adjs):
        if x[0, 0] == 1:
            print("stuck", flush=True)
            threading.Event().wait()
        return x
"""
WITH_SHORT_LIMITS = """
import sys
from gdl_kit.cli import _serve, main
from gdl_kit.scale import _http_connection
_http_connection.REQUEST_SECONDS, _serve._SHUTDOWN_SECONDS = 1, 0.1
sys.exit(main())
"""


def test_clients_that_drop_or_stall_and_a_model_that_sticks(tmp_path):
    (tmp_path / "model.py").write_text(MODEL_THAT_STICKS)
    torch.save({"weight": torch.full((1, 1), torch.nan), "bias": torch.ones(1)}, tmp_path / "w.pt")
    graph = {"x": torch.tensor([[0.0], [1.0]]), "edge_index": torch.tensor([[1], [0]])}
    torch.save(graph, tmp_path / "graph.pt")
    files = [
        tmp_path / "model.py",
        "--weights",
        tmp_path / "w.pt",
        "--graph",
        tmp_path / "graph.pt",
    ]
    words = ["serve", *files, "--out-features=1", "--device=cpu", "--port=0"]
    request = (
        b'POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 14\r\n\r\n{"nodes": [0]}'
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def client_that_sent(data):
        client = socket.create_connection(("127.0.0.1", port), timeout=120)
        client.sendall(data)
        return client

    def all_that_came(client):
        with client, client.makefile("rb") as stream:
            return stream.read()

    with subprocess.Popen([sys.executable, "-c", WITH_SHORT_LIMITS, *words], **pipes) as process:
        try:
            port = int(process.stdout.readline().rpartition(":")[2])
            assert all_that_came(client_that_sent(request + request[:20])).count(b" 200 OK") == 1
            waiting = client_that_sent(request.replace(b"[0]", b"[1]"))
            assert process.stdout.readline() == "stuck\n"
            for length in (20, -5):
                client_that_sent(request[:length]).close()
            stalled = [client_that_sent(request[:length]) for length in (0, 20, -5)]
            assert [all_that_came(client) for client in stalled] == [b""] * 3
            with client_that_sent(request[:-5]):
                process.send_signal(signal.SIGTERM)
                assert b" 503 " in all_that_came(waiting)  # the limit on sending did not end it
                logged = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in logged, logged
    assert "NaN or infinite values in weight." in logged
