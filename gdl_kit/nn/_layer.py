"""What the layers share. Each is a subclass of PyG's that replaces `forward` and adds no state.

So arguments, initial weights and checkpoints are PyG's, and `to_hetero` recognises the layers.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as all_modules
from torch_geometric.nn import GATConv, GATv2Conv, Linear, MessagePassing, TransformerConv, aggr

from gdl_kit.ops import Graph
from gdl_kit.ops._for_kit import graph_for_one_call

Pair = tuple[Tensor, Tensor | None]
Size = tuple[int, int] | None

_AGGREGATIONS = {
    "add": aggr.SumAggregation,
    "sum": aggr.SumAggregation,
    "mean": aggr.MeanAggregation,
    "max": aggr.MaxAggregation,
    "min": aggr.MinAggregation,
}
_REDUCTIONS = tuple(_AGGREGATIONS)
STEPS = ("message", "aggregate", "update", "edge_update")
_HOOKED_STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
_HOOKS = tuple(f"_{step}_forward{when}_hooks" for step in _HOOKED_STEPS for when in ("_pre", ""))


class Layer(MessagePassing):
    """Listed after PyG's layer among the bases, so that PyG's constructor calls this one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        reason = unsupported(self)
        if reason is None and kwargs.get("aggr_kwargs"):
            reason = "aggr_kwargs"
        if reason:
            name = type(self).__name__
            raise ValueError(f"gdl_kit.nn.{name} does not support {reason}. PyG's {name} does.")

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Stops PyG from generating `propagate` from our `forward`, which never calls it."""


def unsupported(layer: MessagePassing) -> str | None:
    """The setting of a PyG layer that the kit's version cannot honour, if there is one."""
    attends = isinstance(layer, (GATConv, GATv2Conv, TransformerConv))
    reductions = ("add", "sum") if attends else _REDUCTIONS
    if layer.aggr not in reductions:
        return f"aggr={layer.aggr!r}; it supports {', '.join(reductions)}"
    if layer.decomposed_layers != 1:
        return f"decomposed_layers={layer.decomposed_layers}; it has no message step to split up"
    return None


def needs_pyg(layer: MessagePassing, edges: Any) -> bool:
    """Whether PyG's own `forward` must run.

    Explainers, message hooks and replaced parts act on PyG's message-passing steps, which the kit's
    layers skip. PyG also has its own rules for edges that are given as a sparse matrix.
    """
    watched = bool(layer.explain) or any(getattr(layer, hooks) for hooks in _HOOKS)
    aggregation = layer.aggr_module
    replaced = type(aggregation) is not _AGGREGATIONS.get(layer.aggr) or any(
        step in layer.__dict__ for step in STEPS
    )
    if isinstance(edges, Graph):
        if watched:
            raise ValueError(
                "PyG's explainers and message hooks need an edge_index: pass graph.edge_index"
            )
        if replaced:
            raise ValueError(
                "a layer whose aggr_module or message step was replaced needs an edge_index: "
                "pass graph.edge_index"
            )
        return False
    is_dense = isinstance(edges, Tensor) and edges.layout == torch.strided
    return watched or replaced or _is_intercepted(aggregation) or not is_dense


def has_other_numbers(x: Tensor | Pair, edges: Any) -> bool:
    """Whether the features are integers or complex, which only PyG's own code aggregates."""
    return not isinstance(edges, Graph) and not as_pair(x)[0].is_floating_point()


def is_plain_linear(module: Module) -> bool:
    """Whether calling the module does nothing but `F.linear` with its `weight` and `bias`."""
    return (
        type(module) in (Linear, torch.nn.Linear)
        and not _is_intercepted(module)
        and not (all_modules._global_forward_pre_hooks or all_modules._global_forward_hooks)
        and not (all_modules._global_backward_pre_hooks or all_modules._global_backward_hooks)
        and type(module.weight) in (torch.nn.Parameter, Tensor)  # not quantised or sharded
    )


def _is_intercepted(module: Module) -> bool:
    return bool(
        "forward" in module.__dict__
        or module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )


def as_graph(layer: MessagePassing, edges: Graph | Tensor, x: Pair, size: Size = None) -> Graph:
    """The graph, turned so that messages flow from its sources to its targets."""
    turned = layer.flow == "target_to_source"
    if turned and x[1] is not x[0]:
        raise ValueError(
            "flow='target_to_source' is not supported on a bipartite graph: "
            "flip edge_index, and use the default flow"
        )
    sources = x[0].size(layer.node_dim)
    targets = None if x[1] is None else x[1].size(layer.node_dim)
    if not isinstance(edges, Graph):
        stated = None if size is None else size[1]
        edges = graph_for_one_call(
            edges, (sources, next(n for n in (stated, targets, sources) if n is not None))
        )
    found = edges.num_sources, edges.num_targets
    for name, counts in (("x has", (sources, targets)), ("size gives", size or (None, None))):
        if any(n is not None and n != has for n, has in zip(counts, found, strict=True)):
            raise ValueError(
                f"the graph has {found[0]} sources and {found[1]} targets, "
                f"but {name} {counts[0]} and {counts[1]}"
            )
    return edges.t() if turned else edges


def as_pair(x: Tensor | Pair) -> Pair:
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])


def aggregate(layer: MessagePassing, graph: Graph, x: Tensor) -> Tensor:
    if layer.node_dim % x.dim() == 0:
        return graph.aggregate(x, layer.aggr, keep_nan=True)
    nodes_first = x.movedim(layer.node_dim, 0)
    return graph.aggregate(nodes_first, layer.aggr, keep_nan=True).movedim(0, layer.node_dim)


def plus(result: Tensor, term: Tensor) -> Tensor:
    """`result + term` in result's type under autocast, which a float32 bias would undo."""
    lowered = not result.is_meta and torch.is_autocast_enabled(result.device.type)
    return result + (term.to(result.dtype) if lowered else term)
