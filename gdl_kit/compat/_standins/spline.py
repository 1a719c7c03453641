"""torch_spline_conv, and the same two ops in pyg-lib."""

from typing import Any

from torch import Tensor

from gdl_kit.ops import _checks, scatter
from gdl_kit.ops._points.spline import spline_basis, spline_weighting


def spline_conv(
    x: Tensor,
    edge_index: Tensor,
    pseudo: Tensor,
    weight: Tensor,
    kernel_size: Tensor,
    is_open_spline: Tensor,
    degree: int = 1,
    norm: bool = True,
    root_weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """A whole layer. Messages run from `edge_index[1]` to `edge_index[0]`; `norm` averages them."""
    x, pseudo = (values[:, None] if values.dim() == 1 else values for values in (x, pseudo))
    targets, sources = edge_index
    try:
        neighbors = x.gather(0, sources[:, None].expand(-1, x.size(1)))
    except (RuntimeError, IndexError):
        _checks.check_index_values("edge_index", edge_index, x.size(0))
        raise
    basis = spline_basis(pseudo, kernel_size, is_open_spline, degree)
    messages = spline_weighting(neighbors, weight, *basis)
    out = scatter(messages, targets, 0, dim_size=x.size(0), reduce="mean" if norm else "sum")
    if root_weight is not None:
        out = out + x @ root_weight
    return out if bias is None else out + bias


def linear_by_default(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    return spline_basis(pseudo, kernel_size, is_open_spline, degree)


_PYG_LIB = {"spline_basis": linear_by_default, "spline_weighting": spline_weighting}

EXPORTS: dict[str, dict[str, Any]] = {
    "torch_spline_conv": {
        "spline_basis": spline_basis,
        "spline_conv": spline_conv,
        "spline_weighting": spline_weighting,
    },
    "torch_spline_conv.basis": {"spline_basis": spline_basis},
    "torch_spline_conv.conv": {"spline_conv": spline_conv},
    "torch_spline_conv.weighting": {"spline_weighting": spline_weighting},
    "pyg_lib.ops": _PYG_LIB,
    "torch.ops.pyg": _PYG_LIB,
}
