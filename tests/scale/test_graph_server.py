import math
import warnings

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Batch
from torch_geometric.utils import to_dense_batch

from gdl_kit._internal.forward import Forward
from gdl_kit.scale import GraphServer, InvalidGraph, ServingWarning
from tests.scale.plain_models import Molecules, molecules

GRAPHS = molecules(46)
NEVER = 999_000  # milliseconds
GOOD = {"x": [[0], [4]], "edge_index": [[0], [1]], "edge_attr": [[0.5, 1]]}


class Cloud(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 1)

    def forward(self, data):
        if (data.pos == 7).any():
            raise KeyError("seven")
        return pyg.global_max_pool(super().forward(data.pos), data.batch).squeeze()


class PerAtom(Molecules):
    def forward(self, x, edge_index):
        return self.last(self.atoms(x[:, 0]), edge_index)


class Attends(Cloud):
    def forward(self, pos, batch):
        dense, mask = to_dense_batch(pos, batch)
        scores = (dense @ dense.mT).masked_fill(~mask[:, None], -1e9)
        return pyg.global_add_pool((scores.softmax(-1) @ dense)[mask], batch)


class PoolsByProduct(Cloud):
    """Infinity in one graph makes NaN of all the others, since it is multiplied by zero."""

    def forward(self, pos, batch):
        return torch.nn.functional.one_hot(batch).T.float() @ pos.exp()


def alone(model, graph):
    with torch.no_grad():
        return Forward(model)(model.eval(), Batch.from_data_list([graph]))


def served_together(model, requests, **options):
    with GraphServer(model, GRAPHS, device="cpu", max_delay_ms=NEVER, **options) as server:
        return server, [server.submit(request) for request in requests]


def assert_as_alone(model, futures, graphs):
    for future, graph in zip(futures, graphs, strict=True):
        expected = alone(model, graph).flatten()
        torch.testing.assert_close(future.result().flatten(), expected, rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def strict():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ServingWarning)
        yield


@pytest.mark.parametrize(
    ("kind", "fields", "shape"),
    [
        (Molecules, ["x", "edge_attr", "edge_index"], (3,)),
        (PerAtom, ["x", "edge_index"], (8, 3)),
        (Cloud, ["pos"], ()),
        (Attends, ["pos"], (3,)),
    ],
)
def test_a_graph_gets_the_answer_that_it_gets_alone(kind, fields, shape):
    server, futures = served_together(model := kind(), GRAPHS, max_batch_size=20)
    assert_as_alone(model, futures, GRAPHS)
    assert (server.exact, list(server.fields), futures[1].result().shape) == (True, fields, shape)
    assert server.metrics()["batches"] <= 4


def test_batches_have_few_shapes(device):
    model, seen = Molecules(), set()
    with GraphServer(model, GRAPHS, device=device) as server:
        server._model.module.conv.register_forward_pre_hook(
            lambda _, args: seen.add(tuple(value.shape for value in args))
        )
        for count in range(1, 46, 4):
            futures = [server.submit(graph) for graph in GRAPHS[:count]]
            futures[-1].result()
    assert_as_alone(model, futures, GRAPHS[:45])
    assert len(seen) == server.metrics()["shapes"] <= 5


def test_a_model_that_mixes_graphs_runs_each_alone_and_says_so():
    with pytest.warns(ServingWarning, match="does not keep the graphs of a batch apart"):
        server, futures = served_together(model := Molecules(pyg.GraphNorm(8)), GRAPHS[:9])
    assert_as_alone(model, futures, GRAPHS[:9])
    assert server.exact and server.metrics()["batches"] == 9 and futures[1].result().shape == (3,)


class CountsNodes(Cloud):
    def forward(self, data):
        return super().forward(data) + (data.num_nodes == 4 * 12 + 2)  # the smallest padded shape


def test_a_model_that_padding_changes_is_not_padded_and_says_so():
    with pytest.warns(ServingWarning, match="batches are not padded"):
        server, futures = served_together(model := CountsNodes(), GRAPHS[:3])
    assert_as_alone(model, futures, GRAPHS[:3])
    assert server.metrics()["batches"] == 1


BAD = [
    ({"x": [[0], [5]]}, "from 0 to 4 in x[1, 0], got 5"),
    ({"x": [[-1], [0]]}, "from 0 to 4 in x[0, 0], got -1"),
    ({"x": [[0], [1.5]]}, "got 1.5"),
    ({"x": [[0], [1, 2]]}, "rows of one length"),
    ({"x": [[0], ["C"]]}, "only numbers"),
    ({"x": [[0], [10**400]]}, "only numbers"),
    ({"x": [[0, 0], [1, 1]]}, "x of shape [nodes, 1], got [2, 2]"),
    ({"x": 3}, "x of shape [nodes, 1], got []"),
    ({"x": []}, "no nodes"),
    ({"x": [[0]] * 41}, "up to 40 nodes, and has 41"),
    ({"edge_index": [[0] * 81] * 2, "edge_attr": [[0, 0]] * 81}, "up to 80 edges"),
    ({"edge_index": [[0], [2]]}, "from 0 to 1 in edge_index[1, 0], got 2"),
    ({"edge_index": [[0, 1]]}, "shape [2, edges], got [1, 2]"),
    ({"edge_attr": None}, "lacks edge_attr, of shape [edges, 2]"),
    ({"edge_attr": []}, "with 1 rows, got 0"),
    ({"edge_attr": [[0, math.nan]]}, "NaN"),
    ({"edge_attr": [[0, None]]}, "null"),
    ({"edge_attr": [[0, 1e300]]}, "too large"),
]


def test_a_bad_graph_fails_alone():
    lone_atom = {"x": GRAPHS[0].x.tolist(), "edge_index": [], "edge_attr": [], "name": "He"}
    requests = [lone_atom, "CCO", *({**GOOD, **change} for change, _ in BAD), GRAPHS[1]]
    server, futures = served_together(model := Molecules(), requests, max_nodes=40, max_edges=80)
    assert_as_alone(model, [futures[0], futures[-1]], GRAPHS[:2])
    for future, words in zip(futures[1:-1], ["got a str", *(w for _, w in BAD)], strict=True):
        assert isinstance(future.exception(), InvalidGraph) and words in str(future.exception())
    assert server.metrics()["invalid"] == len(BAD) + 1


def test_a_graph_that_makes_the_model_raise_fails_alone():
    server, futures = served_together(
        model := Cloud(), [*GRAPHS[:3], {"pos": [[7, 0, 0]]}, *GRAPHS[3:9]]
    )
    assert isinstance(futures.pop(3).exception(), KeyError)
    assert_as_alone(model, futures, GRAPHS[:9])
    assert (server.metrics()["failed"], server.metrics()["answered"]) == (1, 9)


def test_an_overflow_does_not_reach_the_other_graphs():
    _, futures = served_together(model := PoolsByProduct(), [{"pos": [[1e3, 0, 0]]}, *GRAPHS[:5]])
    assert_as_alone(model, futures[1:], GRAPHS[:5])


@pytest.mark.parametrize(
    ("examples", "error", "words"),
    [
        (GRAPHS[1], TypeError, "a data set or a list of graphs"),
        (GRAPHS[:1], ValueError, "two or more examples"),
        ([{"x": graph.x} for graph in GRAPHS], ValueError, "needs edge_index"),
    ],
)
def test_examples_that_do_not_do(examples, error, words):
    with pytest.raises(error, match=words):
        GraphServer(Molecules(), examples, device="cpu")


class MayBeCharged(Cloud):
    def forward(self, pos, batch, charge=0):
        return pyg.global_add_pool(pos, batch) + charge


class IsCharged(Cloud):
    def forward(self, data):
        return super().forward(data) + data.charge


@pytest.mark.parametrize("kind", [MayBeCharged, IsCharged])
@pytest.mark.parametrize("charge", [2.0, torch.ones(3)])
def test_a_field_that_no_request_can_hold_is_not_silently_left_out(kind, charge):
    examples = [{**graph.to_dict(), "charge": charge, "name": "C"} for graph in GRAPHS[:4]]
    with pytest.raises(ValueError, match="A request cannot hold charge"):
        GraphServer(kind(), examples, device="cpu")
