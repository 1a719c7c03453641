"""The METIS entry points of pyg-lib and torch_sparse."""

from torch import Tensor

from gdl_kit.ops import metis


def partition(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    return metis(rowptr, col, num_parts, None, value, recursive)


def partition2(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
) -> Tensor:
    return metis(rowptr, col, num_parts, node_weight, value, recursive)


EXPORTS = {
    "pyg_lib.partition": {"metis": metis},
    "torch.ops.pyg": {"metis": metis},
    "torch.ops.torch_sparse": {"partition": partition, "partition2": partition2},
}
