"""Ordinary PyG files, compared stock, converted, adapted, padded and compiled."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch_geometric.data import Batch, Data, InMemoryDataset

import gdl_kit
from gdl_kit import perf
from gdl_kit.cli import main
from gdl_kit.perf._runs.agreement import UncheckableError, differences
from gdl_kit.perf._runs.changes import Changes
from gdl_kit.perf._runs.graphs import load_data, sizes_of
from gdl_kit.perf._runs.job import Job, Plan
from gdl_kit.perf._runs.session import Session
from gdl_kit.perf._runs.workload import Workload, default_loss
from tests.perf import user_models

CPU = torch.device("cpu")


@pytest.fixture
def workload(tmp_path):
    """Builds a worker's workload in this process."""
    gdl_kit.compat.install()
    session = Session(SimpleNamespace(folder=tmp_path), tmp_path / "results.json", None)

    def build(text, dataset, mode="stock", batch_size=None, changes=None):
        path, plan = user_models.write(tmp_path, text), Plan("cpu", 3, 1, batch_size)
        job = Job(mode, str(path), None, str(session._save_for_workers(dataset, plan)), "", plan, 1)
        return Workload(job, perf.load_translation(path), None, CPU, changes)

    return build


@pytest.mark.parametrize(
    ("name", "dataset", "batch_size", "made"),
    [
        ("NODES", "karate", None, ["converted"]),
        ("NODES", "karate", 8, ["converted", "padded"]),
        ("LAZY", "karate", None, ["converted"]),
        ("MOLECULES", "mutag", 16, ["converted", "padded"]),
        ("MOLECULES", "freesolv", 16, ["converted", "padded"]),
        ("TRANSFORMER", "mutag", 16, ["converted", "padded"]),
        ("ATOMS", "freesolv", 16, ["converted", "padded"]),
    ],
)
def test_a_changed_model_computes_the_same_and_trains(workload, name, dataset, batch_size, made):
    text, changes = getattr(user_models, name), Changes()
    variant = workload(text, dataset, "converted+padded", batch_size, changes)
    found = differences(variant, workload(text, dataset, "stock", batch_size))
    assert found["output_difference"] < 1e-4 and found["gradient_difference"] < 1e-2
    assert changes.made == made
    before = [parameter.clone() for parameter in variant.model.parameters()]
    variant.train()
    assert not all(map(torch.equal, before, variant.model.parameters()))


def test_each_step_has_a_new_batch_and_padding_gives_them_one_shape(workload):
    def sizes(mode):
        steps = workload(user_models.MOLECULES, "freesolv", mode, 16).steps
        return {(step.data.num_nodes, step.data.num_edges) for step in itertools.islice(steps, 8)}

    assert (len(sizes("stock")), len(sizes("padded"))) == (8, 1)


def test_a_wrong_gradient_of_one_small_parameter_is_noticed(workload):
    variant = workload(user_models.NODES, "karate")
    variant.model.first.att.register_hook(lambda gradient: gradient * 1.1)
    found = differences(variant, workload(user_models.NODES, "karate"))
    assert found == {"output_difference": 0, "gradient_difference": pytest.approx(0.1)}


def test_a_model_that_is_random_in_evaluation_is_not_called_wrong(workload):
    text = user_models.NODES.replace(", self.training", "")
    with pytest.raises(UncheckableError, match="random in evaluation"):
        differences(workload(text, "karate"), workload(text, "karate"))


@pytest.mark.parametrize(
    ("text", "dataset", "batch_size", "message"),
    [
        (user_models.NODES, "mutag", 4, "must return 4 rows, one for each graph"),
        (user_models.MIXES_ROWS, "karate", None, "needs batch.*many graphs"),
        (user_models.MOLECULES, "karate", None, "needs edge_dim, but the data has no edge_attr"),
        (user_models.NODES.replace("channels=4", "channels"), "karate", None, "Give it a default"),
        (user_models.NODES + "class Old(nn.Module): ...", "karate", None, "Net, Old.*Model = "),
        ("", "karate", None, "defines no Model"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(workload, text, dataset, batch_size, message):
    with pytest.raises(ValueError, match=message):
        workload(text, dataset, "stock", batch_size).train()


def test_the_default_loss_neither_broadcasts_nor_learns_from_missing_targets():
    output, y = torch.tensor([1.0, 5.0, 9.0]), torch.tensor([[1.0], [2.0], [torch.nan]])
    assert default_loss(output, y) == 3


def test_saved_sets_of_graphs(tmp_path, workload):
    graphs = list(gdl_kit.datasets.load("mutag")[:6])
    torch.save(graphs, tmp_path / "list.pt")
    torch.save([{**graph.to_dict(), "y": int(graph.y)} for graph in graphs], tmp_path / "dicts.pt")
    InMemoryDataset.save(graphs, str(tmp_path / "processed.pt"))
    for name in ("list", "dicts", "processed"):
        _, loaded = load_data(tmp_path / f"{name}.pt")
        torch.testing.assert_close(loaded, [graph.to_dict() for graph in graphs])
        assert sizes_of(loaded) == (7, 2, 4)

    for graph in graphs:
        graph.y = graph.x.argmax(1)
    torch.save(graphs, tmp_path / "atoms.pt")
    work = workload(user_models.NODES, tmp_path / "atoms.pt", "padded", 6)
    assert len(work.predict(next(work.steps))) == Batch.from_data_list(graphs).num_nodes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": torch.tensor([[0], [3]])}, "graph 1: expected ids from 0 to 2"),
        ({"x": torch.ones(3, 5)}, "graph 1: expected .* x of width 3, y, got .* x of width 5"),
        ({"y": torch.tensor([-1])}, "graph 1: expected classes that are numbered from 0"),
        ({"y": None}, "graph 1: expected a tensor 'y'"),
    ],
)
def test_a_bad_graph_in_a_set_is_named(tmp_path, change, message):
    good = {"x": torch.eye(3), "edge_index": torch.tensor([[0], [1]]), "y": torch.tensor([1])}
    torch.save([Data(**good), Data(**good | change)], tmp_path / "set.pt")
    with pytest.raises(ValueError, match=message):
        load_data(tmp_path / "set.pt")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--models gcn --datasets mutag", "the model language has no pooling"),
        ("--models gcn --modes stock", "is written in the model language"),
        ("--models net.py --modes kit", "use the modes 'stock'"),
        ("--models net.py --modes stock kit", "kit suits none of the models"),
        ("--models net.py --modes stock+kit", "converted+compiled combines"),
        ("--models net.py --datasets mutag --batch-sizes 189", "only 188 graphs"),
        ("net.py", "Use --models net.py"),
    ],
)
def test_bench_refuses_before_any_work(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    user_models.write(tmp_path, user_models.NODES)
    assert main(["bench", *words.split(), "--device=cpu", "--quick"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*.json"))


def test_bench_reports_what_changed_nothing_what_is_wrong_and_what_failed(tmp_path, capsys):
    breaks_compile = "\ntorch.compile = lambda *_, **__: 1 / 0"
    model = user_models.write(tmp_path, user_models.MIXES_ROWS + breaks_compile)
    words = "--datasets mutag --device cpu --epochs 2 --repeats 1"
    modes = "--modes stock compiled adapted+converted padded"
    files = ["--models", str(model), "-o", str(tmp_path / "out.json")]
    with pytest.warns(UserWarning, match="padded does not compute what the stock net does"):
        assert main(["bench", *f"{words} {modes}".split(), *files]) == 1
    results = perf.Results.load(tmp_path / "out.json")
    assert list(perf.analyze(results, charts=[]).frame["verdict"]) == [
        "the baseline", "crashed", "changes nothing", "wrong results",
    ]  # fmt: skip
    stock, failed, unchanged, _ = results
    assert (stock.graphs, stock.batch_size, stock.agrees, stock.error) == (188, 32, True, "")
    assert stock.cold_start_ms > stock.first_epoch_ms[0] and stock.operators
    assert "ZeroDivisionError" in failed.error
    assert unchanged.agrees and unchanged.changes == ()
    printed = capsys.readouterr().out
    for words in ("swapped nothing", "acts only on Gaudi", "Do not rely on padded"):
        assert words in printed


def test_a_rehearsal_compiles_and_audits_and_takes_no_times(tmp_path, no_real_bridge):
    model = user_models.write(tmp_path, user_models.MOLECULES)
    words = "bench --emulate --datasets mutag --epochs 2 --modes converted+adapted+padded+compiled"
    command = [sys.executable, "-m", "gdl_kit.cli", *words.split(), "--models", str(model)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = perf.Results.load(tmp_path / "bench.json")
    assert (run.device, run.agrees, run.pitfalls) == ("emulated hpu", True, ())
    assert set(run.changes) == {"converted", "adapted", "padded", "compiled"}
    assert "The model compiled as one graph." in run.notes
    assert run.repeats_ms == run.warm_up_ms == run.inference_ms == run.setup_ms == ()
    assert "| Gaudi | not measured |" in done.stdout and " ms" not in done.stdout


def test_the_mode_own_passes_x_and_edge_index_whatever_their_names(workload):
    text = """
import torch
from torch_geometric.nn import GCNConv

class Model(GCNConv):
    def forward(self, z, pos):
        return super().forward(z, pos)
"""
    assert workload(text, "karate", "own").inference()().shape == (34, 4)
    with pytest.raises(ValueError, match="forward needs z"):
        workload(text, "karate", "stock").inference()()
