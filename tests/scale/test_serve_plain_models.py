"""`gdl-kit serve` on model files as people write them: over HTTP, and on the emulated device."""

import http.client
import json
import re
import runpy
import subprocess
import sys

import pytest
import torch
from torch_geometric.data import Batch

from gdl_kit.cli import _serve, main
from tests.scale.graphs import EDGES, X
from tests.scale.plain_models import molecules

COMMAND = [sys.executable, "-m", "gdl_kit.cli"]
GRAPHS = molecules(30)
OF_NODES = """
import torch
from torch_geometric.nn import GCNConv
class Net(torch.nn.Module):
    def __init__(self, num_features, num_classes=3):
        super().__init__()
        self.conv = GCNConv(num_features, num_classes, cached=True)
    def forward(self, x, edge_index):
        return self.conv(x, edge_index)
"""
OF_GRAPHS = """
import torch
from torch_geometric.nn import global_add_pool
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms = torch.nn.Embedding(5, 3)
    def forward(self, x, pos, batch):
        if pos.max() > 100:
            raise KeyError("too far")
        near = pos[:, 0] > 0
        squares = torch.zeros_like(pos)
        squares[near] = pos[near] @ torch.eye(3, device=pos.device)
        return global_add_pool(self.atoms(x[:, 0]) + squares, batch)
"""


def saved(folder, source, data, *sizes):
    """The model, and the words that serve it."""
    (folder / "net.py").write_text(source)
    model = runpy.run_path(str(folder / "net.py"))["Net"](*sizes)
    torch.save(model.state_dict(), folder / "weights.pt")
    torch.save(data, folder / "data.pt")
    files = [folder / "net.py", "--weights", folder / "weights.pt", "--graph", folder / "data.pt"]
    return model.requires_grad_(False), ["serve", *map(str, files), "--port=0"]


@pytest.fixture
def of_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr("gdl_kit.device._chosen", None)  # put back afterwards
    return saved(tmp_path, OF_NODES, {"x": X, "edge_index": EDGES}, 8)


@pytest.mark.parametrize(
    ("options", "said", "is_exact"),
    [
        (["--cache=1K"], "serve: Answers equal full-graph inference", True),
        (["--fan-out=2"], "warning: With a fan-out of [2] answers are estimates", False),
    ],
)
def test_a_node_model_needs_no_rewriting(of_nodes, monkeypatch, capsys, options, said, is_exact):
    (model, words), answers = of_nodes, []
    monkeypatch.setattr(_serve, "_listen", lambda s, *_: answers.append(s.predict(range(100))))
    assert main([*words, "--device=cpu", *options]) == 0
    assert said in capsys.readouterr().err
    assert torch.allclose(answers[0], model(X, EDGES)[:100], atol=1e-5) == is_exact


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--max-nodes=5"], "--max-nodes does not apply to requests about nodes"),
        (["--fan-out", "2", "2"], "takes 1 hop, and the fan-out gives 2"),
        (["--strict"], "--strict applies only with --dry-run"),
        (["--dry-run"], "not --device cpu"),
    ],
)
def test_options_that_do_not_apply(of_nodes, capsys, options, said):
    assert main([*of_nodes[1], "--device=cpu", *options]) == 2
    assert said in capsys.readouterr().err


def test_a_lightning_checkpoint_and_a_data_set_of_one_graph(of_nodes, tmp_path, monkeypatch):
    (model, words), answers = of_nodes, []
    checkpoint = {"epoch": 3, "state_dict": model.state_dict(prefix="model.")}
    torch.save(checkpoint, tmp_path / "weights.pt")
    torch.save([{"x": X, "edge_index": EDGES}], tmp_path / "data.pt")
    monkeypatch.setattr(_serve, "_listen", lambda s, *_: answers.append(s.predict(range(100))))
    assert main([*words, "--device=cpu"]) == 0
    torch.testing.assert_close(answers[0], model(X, EDGES)[:100])


OF_BLOCKS = """
import torch
from torch_geometric.nn import SAGEConv
HOPS = 1
class Net(torch.nn.Module):
    def __init__(self, num_features, num_classes=3):
        super().__init__()
        self.conv = SAGEConv(num_features, num_classes)
    def forward(self, x, edge_index):
        edges, _, size = edge_index[0]
        return self.conv((x, x[: size[1]]), edges)
"""


def test_a_model_of_blocks_may_call_them_edge_index(of_nodes, tmp_path, monkeypatch):
    model, words = saved(tmp_path, OF_BLOCKS, {"x": X, "edge_index": EDGES}, 8)
    answers = []
    monkeypatch.setattr(_serve, "_listen", lambda s, *_: answers.append(s.predict(range(100))))
    assert main([*words, "--device=cpu"]) == 0
    expected = model(X, [(EDGES, None, (len(X), len(X)))])
    torch.testing.assert_close(answers[0], expected[:100])


def test_whole_graphs_over_http(tmp_path):
    model, words = saved(tmp_path, OF_GRAPHS, GRAPHS)
    graphs = [{"x": graph.x.tolist(), "pos": graph.pos.tolist()} for graph in GRAPHS]
    command = [*COMMAND, *words, "--device=cpu", "--max-nodes=30"]

    def ask(path, document=None):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        connection.request(*(("POST", path, json.dumps(document)) if document else ("GET", path)))
        with connection.getresponse() as reply:
            return reply.status, json.loads(reply.read())

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stdout.readline().rpartition(":")[2])
            for bad, status, said in [
                ([graphs[0], {"x": [[5]], "pos": [[0, 0, 0]]}], 422, "graph 1: expected a whole"),
                ([{"x": [[0]] * 31, "pos": [[0, 0, 0]] * 31}], 413, "up to 30 nodes"),
                ([{"x": [[0]], "pos": [[101, 0, 0]]}], 500, "KeyError: 'too far'"),
                (graphs[:1] * 257, 413, "up to 256 graphs"),
                ([], 422, "one or more graphs"),
            ]:
                got, reply = ask("/predict", {"graphs": bad})
                assert (got, said in reply["detail"]) == (status, True), reply
            outputs = ask("/predict", {"graphs": graphs})[1]["outputs"]
            health = ask("/health")[1]
        finally:
            process.kill()
    batch = Batch.from_data_list(GRAPHS)
    torch.testing.assert_close(torch.tensor(outputs), model(batch.x, batch.pos, batch.batch))
    assert (health["fields"], health["max_nodes"]) == ({"x": "[nodes, 1]", "pos": "[nodes, 3]"}, 30)


def test_a_rehearsal_reports_the_models_findings_and_not_the_servers(tmp_path, no_real_bridge):
    _, words = saved(tmp_path, OF_GRAPHS, GRAPHS)
    assert main([*words, "--dry-run", "--json", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    found = {(one["id"], one["location"].rpartition("/")[2]): one for one in report["findings"]}
    assert all(place.startswith("net.py:") for _, place in found)
    assert ("host-sync", "net.py:9") in found
    assert "fixed_shapes" in found["recompile", "net.py:13"]["fix"]  # the mask undoes the padding
    assert re.search(r"1,386 requests .* shapes of input: [1-6]\.", report["notes"][-1])
