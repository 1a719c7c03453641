"""Small programs with the triggers of the failures that others have seen on a card.

They use stock PyG and torch; only the workaround F11:digits is the kit's. PyG is imported only by
those that need it, because each program has a process to itself.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

import gdl_kit
from gdl_kit.gaudi._doctor.cases import Case, Given
from gdl_kit.gaudi._doctor.difference import backward
from gdl_kit.ops._for_kit import gather_by_digits

_WIDTH = 16
# Nodes and edges. The second size makes Dynamo compile again with symbolic shapes.
_BATCHES = ((40, 150), (53, 190), (47, 171))
_PADDED_NODES, _PADDED_EDGES = 64, 256


def _compiled(model: Callable[..., Tensor], given: Given) -> Callable[..., Tensor]:
    """The CPU is the reference, and stays uncompiled."""
    return model if given.device.type == "cpu" else gdl_kit.device.compile(model, given.device)


def _edges(given: Given, nodes: int, edges: int) -> Tensor:
    return torch.randint(nodes, (2, edges), generator=given.generator)


def _step(output: Tensor) -> Tensor:
    backward(output)
    return output.detach()


def _gcn(given: Given, *, normalise_on_cpu: bool = False, pad: bool = False) -> list[Tensor]:
    from torch_geometric.nn import GCNConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    first, second = (
        given.layer(GCNConv(_WIDTH, _WIDTH, normalize=not normalise_on_cpu)) for _ in range(2)
    )
    model = _compiled(lambda x, *graph: second(first(x, *graph).relu(), *graph), given)
    outputs = []
    for nodes, edges in _BATCHES:
        x = torch.randn(nodes, _WIDTH, generator=given.generator)
        graph = [_edges(given, nodes, edges)]
        if normalise_on_cpu:
            graph = list(gcn_norm(graph[0], num_nodes=nodes))
        if pad:
            # GCNConv drops self-loops, so the count of the other edges is what must stay fixed.
            kept = graph[0][:, graph[0][0] != graph[0][1]]
            spare = torch.tensor([[_PADDED_NODES - 2], [_PADDED_NODES - 1]])
            graph = [torch.cat([kept, spare.expand(2, _PADDED_EDGES - kept.size(1))], dim=1)]
            x = nn.functional.pad(x, (0, 0, 0, _PADDED_NODES - nodes))
        outputs.append(_step(model(*(t.to(given.device) for t in (x, *graph)))[:nodes]))
    return outputs


def _batch_norm(given: Given, infer: Callable[[nn.BatchNorm1d, Tensor], Tensor]) -> list[Tensor]:
    norm = given.layer(nn.BatchNorm1d(_WIDTH))
    _step(norm(given.values(40, _WIDTH) * 3 + 1))  # so that the running statistics matter
    norm.eval()
    with torch.no_grad():
        return [infer(norm, given.values(*shape)) for shape in ((40, _WIDTH), (4, _WIDTH, 10))]


def _by_arithmetic(norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return ((x.movedim(1, -1) - norm.running_mean) * scale + norm.bias).movedim(-1, 1)


def _in_four_dimensions(norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    image = x.reshape(len(x), _WIDTH, -1, 1)
    return nn.functional.batch_norm(
        image, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
    ).reshape(x.shape)


def _gin(given: Given) -> list[Tensor]:
    from torch_geometric.nn import GINConv, global_add_pool

    def block() -> nn.Module:
        linear = partial(nn.Linear, _WIDTH, _WIDTH)
        # As in the model that failed, the batch norm directly follows a ReLU.
        layers = linear(), nn.ReLU(), linear(), nn.ReLU(), nn.BatchNorm1d(_WIDTH)
        return GINConv(nn.Sequential(*layers))

    first, second = given.layer(block()), given.layer(block())

    def classify(x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return global_add_pool(second(first(x, edge_index).relu(), edge_index).relu(), batch)

    model = _compiled(classify, given)
    outputs = []
    for nodes, edges in _BATCHES:
        edge_index = _edges(given, nodes, edges).to(given.device)
        batch = given.index(nodes, below=4, ordered=True)
        outputs.append(_step(model(given.values(nodes, _WIDTH), edge_index, batch)))
    return outputs


def _diffpool(given: Given) -> Tensor:
    from torch_geometric.nn import DenseGCNConv, dense_diff_pool

    graphs, nodes, clusters = 4, 20, 5

    def block(width: int) -> Callable[[Tensor, Tensor], Tensor]:
        conv, norm = given.layer(DenseGCNConv(_WIDTH, width)), given.layer(nn.BatchNorm1d(width))
        return lambda x, adj: norm(conv(x, adj).relu().permute(0, 2, 1)).permute(0, 2, 1)

    embed, assign, embed_clusters = block(_WIDTH), block(clusters), block(_WIDTH)

    def classify(x: Tensor, adj: Tensor) -> Tensor:
        x, adj, link_loss, entropy = dense_diff_pool(embed(x, adj), adj, assign(x, adj))
        return embed_clusters(x, adj).mean(dim=1) + link_loss + entropy

    adj = (given.index(graphs, nodes, nodes, below=5) == 0).float()
    return _compiled(classify, given)(given.values(graphs, nodes, _WIDTH), adj)


def _pointnet(given: Given) -> Tensor:
    from torch_geometric.nn import PointNetConv, global_max_pool

    points, neighbours = 64, 6
    pos = torch.rand(points, 3, generator=given.generator)
    nearest = torch.cdist(pos, pos).topk(neighbours, largest=False).indices
    centres = torch.arange(points).repeat_interleave(neighbours)
    edge_index = torch.stack([nearest.flatten(), centres]).to(given.device)
    x = pos = pos.to(given.device)
    for width in (3, _WIDTH):
        mlp = nn.Sequential(nn.Linear(width + 3, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))
        x = given.layer(PointNetConv(mlp, add_self_loops=False))(x, pos, edge_index).relu()
    return global_max_pool(x, given.index(points, below=4, ordered=True))


def _embedding(
    given: Given, look_up: Callable[[nn.Embedding, Tensor], Tensor], sparse: bool = False
) -> list[Tensor]:
    table = given.layer(nn.Embedding(100, _WIDTH, sparse=sparse))
    # A vector with few repeats, and a matrix with many, as random walks give.
    return [look_up(table, given.index(*shape, below=100)) for shape in ((32,), (64, 10))]


def _by_gather(table: nn.Embedding, index: Tensor) -> Tensor:
    rows = table.weight.gather(0, index.reshape(-1, 1).expand(-1, _WIDTH))
    return rows.reshape(*index.shape, _WIDTH)


def _int64_data(given: Given, gather: Callable[[Tensor, int, Tensor], Tensor]) -> list[Tensor]:
    """A vector of ids, and whole columns of a matrix. The values fit int32, and have both signs."""
    ids, table = given.index(100, below=2000) - 1000, given.index(4, 100, below=2000) - 1000
    index = given.index(32, below=100)
    return [gather(ids, 0, index), gather(table, 1, index.repeat(4, 1))]


def _as_int32(values: Tensor, dim: int, index: Tensor) -> Tensor:
    return values.int().gather(dim, index).long()


def _by_index_select(values: Tensor, dim: int, index: Tensor) -> Tensor:
    return values.index_select(dim, index[0] if index.dim() == 2 else index)


def _own_input(given: Given, source: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Each row is put in another order, in floats and as a mask."""
    order = torch.rand(4, _WIDTH, generator=given.generator).argsort(dim=1).to(given.device)
    values = given.values(4, _WIDTH)
    return [rows.scatter(1, order, source(rows)) for rows in (values, values > 0)]


PROGRAMS: dict[str, Case] = {
    "F1": _gcn,
    "F1:normalise-on-cpu": partial(_gcn, normalise_on_cpu=True),
    "F1:pad": partial(_gcn, pad=True),
    "F2": partial(_batch_norm, infer=lambda norm, x: norm(x)),
    "F2:arithmetic": partial(_batch_norm, infer=_by_arithmetic),
    "F2:4d-input": partial(_batch_norm, infer=_in_four_dimensions),
    "F3": _gin,
    "F4": _diffpool,
    "F5": _pointnet,
    "F6": partial(_embedding, look_up=lambda table, index: table(index)),
    "F6:gather": partial(_embedding, look_up=_by_gather),
    "F6:int32": partial(_embedding, look_up=lambda table, index: table(index.int())),
    "F7": partial(_embedding, look_up=lambda table, index: table(index), sparse=True),
    "F11": partial(_int64_data, gather=torch.gather),
    "F11:int32": partial(_int64_data, gather=_as_int32),
    "F11:digits": partial(_int64_data, gather=gather_by_digits),
    "F11:index-select": partial(_int64_data, gather=_by_index_select),
    "F12": partial(_own_input, source=lambda rows: rows),
    "F12:clone": partial(_own_input, source=torch.clone),
}
