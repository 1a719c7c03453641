"""torch_spline_conv, and the same two ops in pyg-lib."""

from typing import Any

from torch import Tensor

from gdl_kit.ops import spline_basis, spline_weighting
from gdl_kit.ops._for_kit import spline_conv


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
