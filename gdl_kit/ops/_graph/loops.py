"""Self-loops and GCN's normalisation, with shapes that do not depend on the data.

PyG removes the loops that a graph already has, so its number of edges changes from batch to batch.
Here they are masked instead, and there are always E + N edges.
"""

import torch
from torch import Tensor

from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges
from gdl_kit.ops._scatter import reductions
from gdl_kit.ops._scatter.groups import Groups
from gdl_kit.ops._scatter.safe_gather import gather


def looped(edges: Edges) -> Edges:
    """Adds self-loops. In a bipartite graph, only ids that exist on both sides get one."""
    ids = torch.arange(min(edges.sizes), device=edges.index.device)
    kept = edges.index[SOURCE] != edges.index[TARGET]
    if edges.mask is not None:
        kept = kept & edges.mask
    index = torch.cat([edges.index, ids.expand(2, -1)], dim=1)
    return Edges(index, edges.sizes, torch.cat([kept, torch.ones_like(ids, dtype=torch.bool)]))


def looped_weights(edges: Edges, weight: Tensor, fill_value: float) -> Tensor:
    """The weights for `looped`. As in PyG, a new loop has the weight of the node's last old one."""
    count = min(edges.sizes)
    if len(weight) == 0:
        return torch.cat([weight, weight.new_full([count], fill_value)])
    is_loop = edges.index[SOURCE] == edges.index[TARGET]
    if edges.mask is not None:
        is_loop = is_loop & edges.mask
    backwards = Groups(edges.index[TARGET].flip(0), 0, edges.sizes[TARGET])
    had_loop, last = reductions.extreme(is_loop.flip(0).float(), backwards, None, largest=True)
    own = gather(weight.flip(0), 0, last[:count].clamp(max=len(weight) - 1))
    return torch.cat([weight, torch.where(had_loop[:count] > 0, own, fill_value)])


def symmetric_weights(edges: Edges, weight: Tensor) -> Tensor:
    """`w / sqrt(d[source] * d[target])`, where `d` sums the weights that arrive at a node."""
    degree = edges.trim(edges.groups(TARGET, 1).add(weight), TARGET)
    isolated = degree == 0
    scale = torch.where(isolated, 0, torch.where(isolated, 1, degree).rsqrt())
    return edges.spread(scale, SOURCE) * weight * edges.spread(scale, TARGET)
