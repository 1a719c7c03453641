"""Swaps the kit's layers into an existing model.

Each is a subclass of the layer that it replaces and adds no state, so a swap is a change of
`__class__`: the module, its parameters and its hooks stay the very same objects.
"""

from dataclasses import dataclass

import torch
import torch_geometric.nn as pyg
from torch.nn import Module

from gdl_kit.nn import _batch_norm, _embedding, _layer
from gdl_kit.nn._attention import GATConv, GATv2Conv, TransformerConv
from gdl_kit.nn._convolutions import GCNConv, GINConv, SAGEConv

_REPLACEMENTS: dict[type[Module], type[Module]] = {
    pyg.GATConv: GATConv,
    pyg.GATv2Conv: GATv2Conv,
    pyg.GCNConv: GCNConv,
    pyg.GINConv: GINConv,
    pyg.SAGEConv: SAGEConv,
    pyg.TransformerConv: TransformerConv,
    pyg.BatchNorm: _batch_norm.BatchNorm,
    torch.nn.BatchNorm1d: _batch_norm.BatchNorm1d,
    torch.nn.Embedding: _embedding.Embedding,
}
# Listed in the report as left, so that its reader does not assume that they were converted.
_NO_COUNTERPART = (
    pyg.MessagePassing,
    pyg.HeteroBatchNorm,
    torch.nn.EmbeddingBag,
    torch.nn.SyncBatchNorm,
)


@dataclass(frozen=True, repr=False)
class ConversionReport:
    """Which modules `convert` swapped, and which it left unchanged.

    Both dicts are keyed by the names of `model.named_modules()`, in that order; "" is the model
    itself. `swapped` gives each module's class name, and `left` its class name and the reason.
    """

    swapped: dict[str, str]
    left: dict[str, str]

    def __repr__(self) -> str:
        lines = [f"swapped {len(self.swapped)}, left {len(self.left)}"]
        width = max((len(name or "(model)") for name in self.swapped | self.left), default=0)
        for verb, entries in (("swapped", self.swapped), ("left", self.left)):
            for name, text in entries.items():
                lines.append(f"  {verb:7}  {name or '(model)':{width}}  {text}")
        return "\n".join(lines)


def convert(model: Module) -> ConversionReport:
    """Swap the kit's graph layers, batch norms and embeddings into `model`, in place.

    Parameters, optimizers, hooks and checkpoint keys stay valid. Only modules of exactly PyG's or
    torch's class are swapped. Functions that `forward` calls, such as pooling, are not seen.

    Returns:
        A report, not the model: `swapped` and `left` are dicts by module name.

    >>> convert(torch.nn.ModuleList([pyg.GCNConv(4, 4), pyg.GraphConv(4, 2)]))
    swapped 1, left 1
      swapped  0  GCNConv
      left     1  GraphConv: the kit has no version of it
    """
    if not isinstance(model, Module):
        got = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(f"expected an instance of torch.nn.Module, got {got}")
    report = ConversionReport({}, {})
    scripted: set[Module] = set()
    for name, module in model.named_modules():
        kind = type(module)
        if module in scripted:
            continue
        if isinstance(module, torch.jit.ScriptModule):
            scripted.update(module.modules())
            report.left[name] = "TorchScript: convert the Python model instead"
        elif reason := _reason_to_leave(module):
            report.left[name] = f"{kind.__name__}: {reason}"
        elif kind in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[kind]
            report.swapped[name] = kind.__name__
    return report


def _reason_to_leave(module: Module) -> str | None:
    """None for a module that can be swapped, and for one that needs no swap."""
    if isinstance(module, tuple(_REPLACEMENTS.values())):
        return None
    if type(module) in _REPLACEMENTS:
        return _obstacle(module)
    for base in _REPLACEMENTS:
        if isinstance(module, base):
            return f"a subclass of {base.__name__}, whose own code a swap would drop"
    if isinstance(module, torch.nn.LazyBatchNorm1d):
        return "it has no size yet; run the model once, then convert"
    return "the kit has no version of it" if isinstance(module, _NO_COUNTERPART) else None


def _obstacle(module: Module) -> str | None:
    for name in ("forward", *_layer.STEPS):
        if name in vars(module):
            return f"its {name} was replaced on the instance"
    setting = None
    if isinstance(module, torch.nn.Embedding):
        setting = _embedding.unsupported(module)
    elif isinstance(module, pyg.MessagePassing):
        setting = _layer.unsupported(module)
        # Only the call shows whether the graph is bipartite, and a swap must not break a model.
        if module.flow == "target_to_source" and not isinstance(module, pyg.GCNConv):
            setting = setting or (
                "flow='target_to_source' on a bipartite graph, and this layer might be given one"
            )
    if setting is None:
        return None
    return f"gdl_kit's {type(module).__name__} does not support {setting}"
