import json
import subprocess
import sys

import pytest

from migrate import migrate_source
from tests.migrate.tools import CURRENT, migrated, rewrites, unchanged

TOP = """\
import matplotlib.pyplot as plt
import networkx as nx
import torch
from sklearn.metrics import f1_score
from torch.nn import Parameter as Param
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import DataLoader, NeighborLoader
from torch_geometric.nn import GAE, GCN
from torch_geometric.transforms import RandomLinkSplit
dataset = KarateClub()
"""
MODEL = "model = GCN(34, 8, 2, 4)\n"
DATA = MODEL + "data = dataset[0]\nout = model(data.x, data.edge_index)\n"


def place(body, **options):
    options = {"place": True, "compile": "never"} | options
    return migrated(TOP + body + "\nloss.backward()\n", **options)


def added(body, **options):
    """The new lines, but for the set-up and the move of the usual model."""
    result = place(body, **options)
    assert result.warnings == ()
    lines = result.text.partition("dataset = KarateClub()\n")[2].splitlines()
    usual = [*body.splitlines(), "loss.backward()", "model = GCN(34, 8, 2, 4).to(device)"]
    return [line for line in lines if line not in [*usual, 'device = torch.device("hpu")']]


def test_trap_4_without_the_flag_it_says_so_and_names_it():
    for body in (DATA, 'device = "cpu"\nmodel.to(device)'):
        result = place(body, place=False)
        assert result.status == "needs-a-look"
        assert result.text.endswith(body + "\nloss.backward()\n")
        assert "still runs on the CPU" in result.warnings[0].message
        assert "--place" in result.warnings[0].message


def test_trap_4_model_and_graph_move_where_they_are_made():
    assert place(DATA).text.endswith(
        'device = torch.device("hpu")\nmodel = GCN(34, 8, 2, 4).to(device)\n'
        "data = dataset[0].to(device)\nout = model(data.x, data.edge_index)\n\nloss.backward()\n"
    )
    assert f"device = {CURRENT}\n" in place(DATA, portable=True).text


def test_trap_4_a_forced_cpu_is_overridden():
    assert added("device = 'cpu'\nmodel = GCN(1, 1, 1).to(device)") == ["device = 'hpu'"]


def test_a_switch_that_is_always_off_is_a_forced_cpu():
    body = 'gpu = False\ndevice = "cuda" if torch.cuda.is_available() and gpu else "cpu"\n'
    body += "model.to(device)"
    assert "gpu = True" in added(body)
    assert "still runs on the CPU" in place(body, place=False).warnings[0].message


@pytest.mark.parametrize(
    "choice", ['device = "cpu"\nif fast:\n    device = "hpu"', 'cpu_device = "cpu"\ndevice = "hpu"']
)
def test_a_cpu_that_is_only_a_default_stays(choice):
    assert added(choice + "\nmodel.to(device)") == []


def test_a_file_that_places_its_own_work_is_left_to_it():
    assert added('model = GCN(1, 1, 1).to("hpu")\nmodel(torch.ones(1))') == []


def test_a_model_left_behind_in_such_a_file_is_reported():
    body = 'x.to("hpu")\n' + MODEL + "torch.optim.SGD(model.parameters())"
    assert "no line moves model" in place(body).warnings[0].message


def test_a_helper_that_wants_the_cpu_keeps_it():
    body = 'model.to("hpu")\ndef export():\n    device = "cpu"\n    model.to(device)'
    assert added(body) == []


def test_a_device_variable_with_another_meaning_is_not_used():
    assert 'GCN(34, 8, 2, 4).to("hpu")' in place("device = read_sensor()\n" + DATA).text


def test_only_the_outer_model_moves():
    assert added("encoder = GCN(1, 1, 1)\nboth = GAE(encoder)\nact = torch.nn.ReLU()") == [
        "both = GAE(encoder).to(device)"
    ]


def test_an_imported_model_is_known_by_its_parameters():
    body = "from nets import Net\nnet = Net()\ntorch.optim.SGD(net.parameters())"
    assert added(body) == ["net = Net().to(device)"]


def test_batches_move_only_in_loops_that_compute():
    body = (
        "loader = DataLoader(dataset)\nfor shown in loader:\n    print(shown)\n"
        "def run(batches):\n    for step, batch in enumerate(batches):\n"
        "        model(batch.x, batch.edge_index)\nrun(loader)"
    )
    assert added(MODEL + body) == ["        batch = batch.to(device)"]


def test_batches_of_plain_tensors():
    top = MODEL + "loader = torch.utils.data.DataLoader(pairs)\n"
    assert added(top + "for x, y in loader:\n    loss = model(x) - y") == [
        "    x = x.to(device)",
        "    y = y.to(device)",
    ]
    assert added(top + "for pair in loader:\n    model(pair[0])") == [
        "    model(pair[0].to(device))"
    ]


def test_what_feeds_a_sampler_stays_on_the_host():
    body = "data = dataset[0]\nloader = NeighborLoader(data, [5])\n"
    assert added(MODEL + body + "hits = model(data.x) == data.y\nmodel(data)") == [
        "hits = model(data.x.to(device)) == data.y.to(device)",
        "model(data.clone().to(device))",
    ]


def test_the_splits_of_a_graph():
    body = "train, val, _ = RandomLinkSplit()(dataset[0])\nmodel(train.x)\nmodel(val.x)"
    assert added(MODEL + body) == ["train = train.to(device)", "val = val.to(device)"]


def test_fresh_tensors_move_only_if_they_meet_the_device():
    body = "toy = torch.ones(3) * 2\nw = torch.ones(4, requires_grad=True,)\n"
    body += "b = torch.from_numpy(a)\nloss = torch.cat([out * w, b])"
    assert added(DATA + body)[1:] == [
        "w = torch.ones(4, requires_grad=True, device=device)",
        "b = torch.from_numpy(a).to(device)",
    ]


def test_samples_of_a_distribution_are_fresh_tensors():
    body = "normal = torch.distributions.Normal(0, 1)\nx = normal.sample((5, 1))\nmodel(x)"
    assert added(MODEL + body) == ["x = normal.sample((5, 1)).to(device)"]


def test_inside_a_module_parameters_are_left_to_the_models_move():
    body = (
        "class Net(torch.nn.Module):\n    def __init__(self):\n"
        "        self.w = Param(torch.ones(2))\n        self.scale = torch.ones(2)\n"
        "        self.register_buffer('b', torch.ones(2))\n"
        "    def forward(self, x):\n        return x + torch.eye(2)\nnet = Net()"
    )
    assert added(body) == [
        "        self.scale = torch.ones(2, device=device)",
        "        return x + torch.eye(2, device=device)",
        "net = Net().to(device)",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f1_score(data.y, out.argmax(1))", "f1_score(data.y.cpu(), out.argmax(1).cpu())"),
        ("nx.draw(g, node_color=data.y + 1)", "nx.draw(g, node_color=(data.y + 1).cpu())"),
        ("_, ax = plt.subplots()\nax.plot(out[0], 'o')", "ax.plot(out[0].cpu(), 'o')"),
        ("def show(c):\n    plt.plot(c)\nshow(data.y)", "    plt.plot(c.cpu())"),
        ("seen = []\nseen.append(out)\nplt.plot(seen)", "plt.plot([t.cpu() for t in seen])"),
        ("z = out.cpu().numpy()\nplt.plot(z[data.y])", "plt.plot(z[data.y.cpu()])"),
        ("out = out.numpy()\nplt.plot(out, len(data.y))", "out = out.cpu().numpy()"),
    ],
)
def test_results_come_back_for_host_libraries(before, after):
    assert added(DATA + before)[1:] == [after]


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        (MODEL + "model(load_features())", "cannot tell where load_features() comes from"),
        (DATA + "plt.plot(mystery(out))", "need .cpu()"),
        (MODEL + "build()(dataset[0].x).backward()", "no model that was moved feeds it"),
        ("net = build()", "still runs on the CPU"),
    ],
)
def test_doubt_is_a_warning(body, saying):
    result = place(body)
    assert result.status == "needs-a-look"
    assert saying in result.warnings[0].message


def test_numpy_gets_a_cpu_without_the_flag():
    rewrites("a = x.cuda()\na.t().numpy()", 'a = x.to("hpu")\na.t().cpu().numpy()')
    for safe in ("a.cpu().t().numpy()", "b = a.cpu()\nb.numpy()", "a.numpy(force=True)"):
        rewrites(f"a = x.cuda()\n{safe}", f'a = x.to("hpu")\n{safe}')
    unchanged("x.numpy()")


@pytest.mark.parametrize("use", ["import tensorflow\nimage.numpy()", "print(f'{a.numpy()}')"])
def test_a_numpy_that_cannot_be_edited_is_reported(use):
    assert "needs .cpu()" in str(migrate_source(f"import torch\na = x.cuda()\n{use}"))


def test_trap_14_a_placed_model_is_compiled_only_for_fixed_shapes():
    assert '.to(device)\nmodel.compile(backend="hpu_backend")' in place(DATA, compile="auto").text
    for risk in ("DataLoader(dataset)", "Explainer(model)", "dense_diff_pool(x, a, s)"):
        result = place(DATA + risk, compile="auto")
        assert ".compile(" not in result.text
        assert risk.partition("(")[0] in result.warnings[0].message


@pytest.mark.parametrize(
    ("layer", "compiled"),
    [
        ("MLP([4, 4, 4])", False),  # has batch norm unless told otherwise
        ("MLP([4, 4, 4], norm=None)", True),
        ("GIN(4, 4, 2, norm='batch_norm')", False),
        ("GraphUNet(4, 4, 4, 2)", False),
        ("SAGEConv(4, 4, aggr='lstm')", False),
        ("SAGEConv(4, 4, aggr='max')", True),
    ],
)
def test_trap_14_risks_hidden_in_pygs_layers(layer, compiled):
    body = f"import torch_geometric.nn as gnn\n{DATA}model.head = gnn.{layer}"
    assert (".compile(" in place(body, compile="auto").text) == compiled


def test_trap_14_inputs_that_change_are_not_compiled():
    result = place(DATA + "for n in range(3):\n    model(data.x[:n])", compile="auto")
    assert ".compile(" not in result.text


def test_a_placed_program_trains_on_the_emulated_device(tmp_path, no_real_bridge):
    pytest.importorskip("torch", minversion="2.6")
    program = TOP + (
        "model = GCN(34, 8, 2, 4)\ndata = dataset[0]\nweight = torch.ones(4)\n"
        "optimizer = torch.optim.Adam(model.parameters(), lr=0.05)\nlosses = []\n"
        "for epoch in range(5):\n    for batch in DataLoader(dataset):\n"
        "        optimizer.zero_grad()\n        out = model(batch.x, batch.edge_index)\n"
        "        loss = torch.nn.functional.cross_entropy(out, batch.y, weight)\n"
        "        loss.backward()\n        optimizer.step()\n        losses.append(loss.detach())\n"
        "assert losses[-1] < losses[0]\nplt.plot(losses)\n"
        "guess = model(data.x, data.edge_index).argmax(1)\n"
        "print(f1_score(data.y, guess, average='macro'), guess.numpy())\n"
    )
    script, report = tmp_path / "placed.py", tmp_path / "report.json"
    script.write_text(migrated(program, place=True).text)
    command = [sys.executable, "-m", "gdl_kit.cli", "dry-run", script, "--strict", "--json", report]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert json.loads(report.read_text())["hpu_steps"] == 5
