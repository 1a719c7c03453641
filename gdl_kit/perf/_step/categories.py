"""Sorts profiler events into the kinds of work that a GNN does."""

from __future__ import annotations

import re
from functools import cache

GATHER = "gather"
AGGREGATE = "aggregate"
SOFTMAX = "edge softmax"
GRAPH = "graph preparation"
DENSE = "dense"
ELEMENTWISE = "element-wise"
REDUCE = "reduce and normalise"
RANDOM = "dropout and random"
LOSS = "loss"
OPTIMIZER = "optimizer"
COPY = "copy and allocation"
COMPILED = "compiled"
OVERHEAD = "Python and autograd"
OTHER = "other"

# Matched against the whole name, without "aten::" and outer underscores. The first match wins.
_ATEN = {
    # The backward of a gather adds rows up, so it is an aggregation.
    AGGREGATE: r"scatter.*|index_(add|reduce|put.*)|segment_reduce.*|embedding_bag.*|hspmm"
    r"|sparse_(addmm|mm|sparse_matmul|sum).*|(index_select|gather|embedding.*)_backward",
    GATHER: r"index_select|gather|(unsafe_)?index|take.*|embedding|masked_select"
    r"|sparse_sampled_addmm",
    GRAPH: r"(arg)?sort|unique.*|nonzero.*|bincount|searchsorted|bucketize|repeat_interleave|isin"
    r"|coalesced?|to_sparse.*|convert_indices.*|sparse_\w+_tensor.*|(c?row_|c?col_)?indices|nnz",
    DENSE: r"linear.*|matmul|mm|bmm|mv|dot|add(mm|bmm|mv)|baddbmm|einsum|bilinear|.*conv(\dd|ol).*"
    r"|.*scaled_dot_product.*|cdist.*|lstm.*|gru.*|.*rnn.*",
    LOSS: r".*_loss.*|.*cross_entropy.*|kl_div",
    RANDOM: r".*dropout.*|bernoulli|rand.*|normal|uniform|multinomial|exponential",
    REDUCE: r"sum|mean|prod|a?(max|min)|aminmax|arg(max|min)|any|all|var.*|std.*|cum\w+|topk"
    r"|logsumexp|.*softmax.*|(.*_)?norm(_.*)?",
    COPY: r"copy.*|to|to_copy|to_dense|clone|contiguous|cat|stack|repeat|resize.*|fill|zero|set"
    r"|(new_)?(empty|zeros|ones|full).*|arange|eye|scalar_tensor|item|local_scalar_dense|flip"
    r"|(select|slice)_backward|unsafe_view|result_type|is_nonzero|.*pad.*|pin_memory",
    ELEMENTWISE: r"foreach_.*|(.*elu|threshold|sigmoid|tanh|softplus|silu)(_backward)?|where"
    r"|masked_fill|and|or|floor_divide",
}
# DGL, the PyG extensions and the kit name their own kernels; compilers name their regions.
_FOREIGN = {
    AGGREGATE: r"GSpMM|torch_scatter::(scatter|segment)|torch_sparse::spmm"
    r"|^(_Sum|Add|Fused|FusedAttention)(Backward)?$",
    GATHER: r"GSDDMM|torch_scatter::gather|^(_Dot|_InPieces|Spread)(Backward)?$",
    SOFTMAX: r"EdgeSoftmax|^Softmax(Backward)?$",
    COMPILED: r"Compiled|^triton_|_fused_|^TorchDynamo|^AOTDispatcher|^Pregraph",
}


@cache
def categorize(name: str) -> str:
    """The category that an event's name alone suggests."""
    if not name.startswith("aten::"):
        return next((kind for kind, form in _FOREIGN.items() if re.search(form, name)), OTHER)
    operator = name.removeprefix("aten::")
    for kind, form in _ATEN.items():
        if re.fullmatch(form, operator.strip("_")):
            return kind
    return _from_schema(operator.removesuffix("_"))


def categorize_within(name: str, caller: str | None) -> str:
    """The category of an event that an operator of the category `caller` called.

    An operator takes its caller's category: the `mul` inside `dropout` is dropout, and the `addmm`
    inside a sparse product is aggregation. Graph preparation always keeps its own category.
    """
    own = categorize(name)
    if own == GRAPH or caller in (None, OTHER, COMPILED, OVERHEAD):
        return own
    return caller or own


def _from_schema(operator: str) -> str:
    import torch

    packet = getattr(torch.ops.aten, operator, None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    if any(torch.Tag.pointwise in overload.tags for overload in overloads):
        return ELEMENTWISE
    return COPY if any(overload.is_view for overload in overloads) else OTHER
