"""Where each release runs an operator in eager mode: on the card, in parts, or on the host.

Names are ATen's, without overload or in-place underscore.
"""

import enum
from typing import Any

import torch

from gdl_kit._internal.torch_private import DispatchKey, has_kernel_for
from gdl_kit.gaudi import _releases

# PyTorch builds these from copies, fills and other operators that every release has. The audit
# could look at their parts, as it does for the rest, but that would slow it down.
BUILT_FROM_KERNELS = frozenset(
    """
    clone copy constant_pad_nd lift_fresh_copy stack _to_copy _pin_memory record_stream is_same_size
    select_backward slice_backward diagonal_backward select_scatter slice_scatter diagonal_scatter
    as_strided_scatter diag_embed unsafe_split

    empty_like full full_like new_empty new_empty_strided new_full new_ones new_zeros ones ones_like
    scalar_tensor zeros zeros_like rand rand_like randint randint_like randn randn_like

    embedding index_put _unsafe_index _unsafe_index_put isinf logcumsumexp logsumexp _safe_softmax
    _assert_scalar _assert_tensor_metadata sym_constrain_range_for_size

    addr mv mish_backward convolution convolution_backward binary_cross_entropy_with_logits
    _native_batch_norm_legit_functional _native_batch_norm_legit_no_training
    """.split()
)
# Only CPU tensors reach these. On a card, PyTorch builds attention from products and a softmax.
ATTENTION_ON_CPU = frozenset(
    """
    _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward
    """.split()
)
_PARTS_KEYS = (
    DispatchKey.CompositeImplicitAutograd,
    DispatchKey.CompositeExplicitAutograd,
    DispatchKey.CompositeExplicitAutogradNonFunctional,
)


class Route(enum.Enum):
    LISTED = enum.auto()  # the card if the release has a kernel, and else the host
    CARD = enum.auto()
    PARTS = enum.auto()
    UNKNOWN = enum.auto()


def name_of(func: Any) -> str:
    name = func._schema.name.removeprefix("aten::")
    return name if name.endswith("__") else name.removesuffix("_")


def _has_kernel(func: Any, key: Any) -> bool:
    """The operator's own method would count Python decompositions, which eager mode never runs."""
    return has_kernel_for(func.name(), key)


def parts_key(func: Any) -> Any:
    """The dispatch key under which PyTorch builds the operator from others, or None."""
    return next((key for key in _PARTS_KEYS if _has_kernel(func, key)), None)


def route_of(func: Any) -> Route:
    name, key = name_of(func), parts_key(func)
    has_cpu_kernel = _has_kernel(func, DispatchKey.CPU)
    if key is DispatchKey.CompositeImplicitAutograd and not has_cpu_kernel:
        return Route.PARTS  # under inference_mode(), operators such as batch_norm arrive whole
    if name in BUILT_FROM_KERNELS | ATTENTION_ON_CPU:
        return Route.CARD
    if not _releases.lacking_kernel(name.removeprefix("_foreach_")):  # it loops over that operator
        return Route.CARD
    if func.is_view or torch.Tag.inplace_view in func.tags or func.namespace == "hpu":
        return Route.CARD
    if name.startswith("mkldnn_"):
        return Route.UNKNOWN  # a route that only CPU tensors take
    if key is None:
        return Route.LISTED
    if not has_cpu_kernel:
        return Route.PARTS
    # The functional form of a structured operator only calls its `out` form, which has its name.
    is_structured = key is DispatchKey.CompositeExplicitAutogradNonFunctional
    return Route.LISTED if is_structured else Route.UNKNOWN
