"""`gdl-kit serve` as a real process, on a free port of the loopback interface."""

import http.client
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

from gdl_kit import perf
from gdl_kit.cli import main
from gdl_kit.cli._serve import _load_weights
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
        torch.testing.assert_close(_load_weights(tmp_path / name), dict(state))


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
