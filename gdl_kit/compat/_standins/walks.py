"""The random walks of torch_cluster and pyg-lib."""

from torch import Tensor

from gdl_kit.ops import random_walk
from gdl_kit.ops._for_kit import walk_csr


def pyg_random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """Unlike pyg-lib's, this takes any `p` and `q`: PyG 2.8's Node2Vec has no other route."""
    return walk_csr(rowptr, col, seed, walk_length, p, q, with_edges=False)[0]


EXPORTS = {
    "torch_cluster": {"random_walk": random_walk},
    "torch_cluster.rw": {"random_walk": random_walk},
    "torch.ops.torch_cluster": {"random_walk": walk_csr},
    "pyg_lib.sampler": {"random_walk": pyg_random_walk},
    "torch.ops.pyg": {"random_walk": pyg_random_walk},
}
