"""What users of a release may have saved. Each case makes an object and says how it is used.

`record.py` runs `make` and `use` with the released code. The tests run `use` on the stored object
with today's code. So this file may use only the public names of the release.
"""

import dataclasses
import pickle
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import migrate
from gdl_kit import datasets, gaudi, nn, ops, perf, scale, teach
from gdl_kit.gaudi import pitfalls

EDGES = torch.tensor([[0, 1, 2, 3, 4, 0, 2, 5], [1, 2, 3, 4, 0, 3, 0, 2]])
WEIGHTS = torch.linspace(0.5, 2, 8)
X = torch.arange(24.0).view(6, 4).sin()
NODES = torch.tensor([0, 3])


class Case(NamedTuple):
    make: Callable
    use: Callable  # returns tensors and plain Python values
    holds_pyg_layers: bool = False


def run_on_edges_and_graph(model):
    return [model(X, EDGES), model(X, ops.Graph(EDGES, 6))]


def kit_layers():
    layers = [
        nn.GCNConv(4, 4, cached=True),
        nn.SAGEConv(4, 4, aggr="max"),
        nn.GATConv(4, 2, heads=2),
        nn.GINConv(torch.nn.Linear(4, 4), train_eps=True),
    ]
    return torch.nn.ModuleList(layers)


def run_layers(layers):
    return [run_on_edges_and_graph(layer) for layer in layers]


def converted_models():
    models = [pyg.GCN(4, 4, 2, norm="batch_norm", cached=True), pyg.GAT(4, 4, 1)]
    models = torch.nn.ModuleList(models).eval()
    return models, nn.convert(models)


def run_converted(saved):
    models, report = saved
    return [model(X, EDGES) for model in models], len(report.swapped), len(report.left)


def embedding_and_batch_norm():
    model = torch.nn.Sequential(nn.Embedding(6, 4), nn.BatchNorm(4))
    model(torch.arange(6))  # moves the running statistics
    return model.eval()


def run_masked(model):
    with nn.masked(model, torch.arange(6) < 4):
        return model(torch.arange(6))


def use_graph(graph):
    attended, _ = graph.attention(X[:, None], X[:, :1], X[:, 1:2])
    return graph.with_self_loops().normalized().aggregate(X), graph.t().in_degree, attended


def use_sparse_tensor(matrix):
    return matrix @ X, matrix.t().to_dense(), matrix.storage.rowptr()


def describe(data):
    return {
        key: list(value) if isinstance(value, datasets.Names) else value
        for key, value in data.to_dict().items()
    }


def padded_loader():
    graphs = [
        Data(x=X[:size], edge_index=EDGES[:, : size - 1], y=torch.tensor([size % 2]))
        for size in (2, 3, 4, 5, 3)
    ]
    return nn.PaddedLoader(DataLoader(graphs, batch_size=2), buckets=2)


def use_padded_loader(loader):
    return [tuple(bucket) for bucket in loader.buckets], [describe(batch) for batch in loader]


def topology():
    return scale.CSRTopo(EDGES, num_nodes=6)


def use_topology(topo):
    return topo.indptr, topo.indices, topo.eid, topo.degree, topo.out_degree


def sampler(mode):
    return scale.GraphSageSampler(topology(), [4, 4], "cpu", mode, seed=0)


def use_sample(sample):
    """The fan-outs take every neighbour, so only the order is random, and it is left out."""
    hops = [sorted(sample.n_id[adj.edge_index].t().tolist()) for adj in sample.adjs]
    return sample.batch_size, hops


def use_sampler(sampler):
    return use_sample(sampler.sample(NODES))


def router():
    curve = scale.LatencyCurve([1, 10], [1.0, 2.0], [2.0, 3.0])
    return scale.Router({"host": sampler("CPU")}, {"host": curve})


def feature(fill):
    features = scale.Feature(device_cache_size=32, csr_topo=topology())
    fill(features)
    return features


def use_feature(features):
    return features[torch.tensor([5, 0, 2])], tuple(features.shape)


def step_profile():
    return perf.profile_step(lambda: X @ X.t(), label="product", device="cpu", repeats=3)


def use_step_profile(profile):
    operators = [dataclasses.astuple(operator) for operator in profile.operators]
    return profile.median_ms, operators, len(profile.to_frame()), "product" in repr(profile)


def results():
    return perf.Results(list(perf.Results.published())[:1])


def use_results(results):
    return [(run.label, run.model, run.epoch_ms) for run in results], len(results.to_frame())


def audit_report():
    stored = gaudi.Finding("cpu-fallback", "slow", "read", "train.py:3", 2, "message", "fix")
    report = gaudi.Report.from_dict({"hpu_ops": 3, "findings": [dataclasses.asdict(stored)]})
    report.record_error(AssertionError("Torch not compiled with CUDA enabled"))
    return report


def use_audit_report(report):
    findings = [(finding["id"], finding["count"]) for finding in report.to_dict()["findings"]]
    return report.hpu_ops, findings, "train.py:3" in str(report)


def use_pitfall(pitfall):
    evidence = pitfall.evidence
    texts = [pitfall.id, pitfall.severity, pitfall.title, pitfall.cause, pitfall.fix]
    return texts, evidence.kind, evidence.release, bool(repr(pitfall))


def use_migration(result):
    changes = [(change.rule, change.line, change.message) for change in result.changes]
    return result.status, result.text, result.diff(), changes


def generated_code():
    """For each back end, the file that `translate` wrote and a pickled model built from it."""
    saved = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = perf.copy_models(temporary, ["gat"])["gat"]
        for mode, path in perf.translate(["pyg", "pyg-csr", "dgl", "kit"], None, folder).items():
            model = perf.load_translation(path).Model(4, 2).eval()
            saved[mode] = path.name, path.read_text(encoding="utf-8"), pickle.dumps(model)
    return saved


def use_generated_code(saved):
    outputs = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = perf.copy_models(temporary, ["gat"])["gat"]
        for mode, (name, code, pickled) in saved.items():
            (folder / name).write_text(code, encoding="utf-8")
            module = perf.load_translation(folder / name)
            outputs[mode] = pickle.loads(pickled)(X, module.prepare(EDGES, 6))
        perf.translate(list(saved), None, folder)  # raises if it takes the old files for edited
    return outputs


CASES = {
    "layers": Case(kit_layers, run_layers, holds_pyg_layers=True),
    "converted_models": Case(converted_models, run_converted, holds_pyg_layers=True),
    "embedding_and_batch_norm": Case(embedding_and_batch_norm, run_masked),
    "graph": Case(lambda: ops.Graph(EDGES, 6, WEIGHTS), use_graph),
    "masked_graph": Case(lambda: ops.Graph(EDGES, 6, edge_mask=WEIGHTS > 1), use_graph),
    "sparse_tensor": Case(
        lambda: ops.SparseTensor.from_edge_index(EDGES, WEIGHTS, (6, 6)), use_sparse_tensor
    ),
    "data": Case(lambda: datasets.load("karate"), describe),
    "data_as_dict": Case(lambda: datasets.load("karate").to_dict(), lambda d: describe(Data(**d))),
    "padded_batch": Case(lambda: next(iter(padded_loader())), describe),
    "padded_loader": Case(padded_loader, use_padded_loader),
    "topology": Case(topology, use_topology),
    "host_sampler": Case(lambda: sampler("CPU"), use_sampler),
    "device_sampler": Case(lambda: sampler("GPU"), use_sampler),
    "mixed_sampler": Case(
        lambda: scale.MixedGraphSageSampler([NODES], 0, topology(), [4], "cpu"),
        lambda mixed: [use_sample(sample) for sample in mixed],
    ),
    "sample": Case(lambda: sampler("CPU").sample(NODES), use_sample),
    "router": Case(router, use_sampler),
    "feature": Case(lambda: feature(lambda f: f.from_cpu_tensor(X)), use_feature),
    "feature_from_array": Case(lambda: feature(lambda f: f.from_mmap(X.numpy())), use_feature),
    "partition_info": Case(
        lambda: scale.PartitionInfo("cpu", 0, 2, torch.arange(6) % 2),
        lambda info: info.dispatch(torch.arange(6)),
    ),
    "step_profile": Case(step_profile, use_step_profile),
    "results": Case(results, use_results),
    "audit_report": Case(audit_report, use_audit_report),
    "audit_finding": Case(
        lambda: audit_report().findings[0],
        lambda finding: (finding.id, finding.count, finding.fix, bool(repr(finding))),
    ),
    "pitfall": Case(lambda: pitfalls.PITFALLS["cpu-fallback"], use_pitfall),
    "history": Case(
        lambda: teach.History([0.9, 0.5], [0.6, 0.8], 1),
        lambda history: (history.loss, history.best_score),
    ),
    "migration": Case(lambda: migrate.migrate_source("import torch\nx.cuda()\n"), use_migration),
    "generated_code": Case(generated_code, use_generated_code, holds_pyg_layers=True),
}
