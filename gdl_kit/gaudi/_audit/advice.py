"""The fix for one cause, given whose code holds it and what the program does already."""

import inspect
import linecache
import re
from typing import Any

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi._adapt import reroutes
from gdl_kit.gaudi._audit.locator import Site
from gdl_kit.gaudi._audit.rules import Verdict
from gdl_kit.gaudi._audit.sources import Owner
from gdl_kit.gaudi.pitfalls import PITFALLS

_CONVERTIBLE = ("GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv", "GINConv")
_SIZE_ARGUMENTS = ("dim_size", "batch_size", "max_num_nodes", "num_nodes")
_SELF_LOOP_EDITS = {"add_remaining_self_loops", "remove_self_loops"}

_ON_CPU = (
    "If its input stays the same from step to step, compute it once on the CPU, before "
    "`.to(device)` or in a transform of the data set."
)
_ADAPT = "`gdl_kit.gaudi.adapt()` cures this with no other change (untested on a card)."
_ADAPT_REMEMBERS = "With `gdl_kit.gaudi.adapt()`, this waits only once for each graph."
_CONVERT = "Call `gdl_kit.nn.convert(model)`, which swaps in the kit's version of this layer."
FOR_CHANGING_SERVED_SIZES = (
    "Leave the server's `fixed_shapes` on, so that it pads each batch to one of a few shapes. If "
    "it is on, lower `max_batch_size`; or, if the sizes change inside the model, as after a mask, "
    "a pooling or a radius graph, keep the shape there and mask the values."
)
FOR_CHANGING_DGL_GRAPHS = (
    "DGL's batches and blocks differ in size, and `gdl_kit.nn.PaddedLoader` pads only PyG's. Do "
    "not compile this model, and train on the whole graph if it fits on the card."
)
_INSIDE_LAYER = (
    "This is inside a library's layer, where no argument turns it off. To avoid it, copy the "
    "layer's class and change the call that leads to the line named here."
)
# What to write in its place, for a cause in the user's own code.
_REPLACEMENTS = {
    "index_add": "Use `gdl_kit.ops.scatter_sum` for `index_add`. It is also the backward pass of "
    "`index_select`, for which `gather` stays on the card.",
    "index_reduce": "Use `scatter_reduce`, or `gdl_kit.ops.scatter`.",
    "segment_reduce": "Use `gdl_kit.ops.segment_csr`.",
    "embedding_bag": "Look the rows up with `gdl_kit.nn.Embedding`, and pool them with "
    "`gdl_kit.ops.segment_csr`.",
    "sort": "Leave out `stable=True` if the order of ties does not matter, or sort on the CPU.",
    "index": "Move the index to the device once, with `.to(device)`.",
    "cdist": "Write the distances as `(a[:, None] - b).norm(dim=-1)`.",
    "pdist": "Write the distances as `(a[:, None] - a).norm(dim=-1)`.",
    "fused": "Leave out the optimizer's `fused=True`.",
    "amp": "Leave out `GradScaler`, since bfloat16 needs no loss scaling.",
    "linalg": f"The card has no kernel for this matrix decomposition. {_ON_CPU} Otherwise call it "
    "once for a whole batch, or use an iteration made of matrix products.",
    "rank": "Merge some dimensions with `flatten` first.",
    "type": "Convert the input to float32 first.",
    "read": "Keep the value as a tensor. For a loss, add up `loss.detach()` and read the sum once "
    "an epoch; for a choice, use `torch.where`.",
    "mask": "If the mask stays the same, turn it into indices once with `nonzero`. Otherwise keep "
    "the shape, and multiply by the mask or use `torch.where`.",
    "nonzero": "If the input stays the same, call `nonzero` once. Otherwise keep the shape, and "
    "multiply by a mask.",
    "masked_select": "Keep the shape, and multiply by the mask or use `torch.where`.",
    "bincount": "Count with `gdl_kit.ops.scatter_sum` of ones, and pass `dim_size=`.",
    "repeat_interleave": "Pass `output_size=`.",
}


def fix_for(verdict: Verdict, site: Site) -> str:
    by_adapt = _what_adapt_does(verdict, site)
    if verdict.id not in ("cpu-fallback", "host-sync"):
        fix = PITFALLS[verdict.id].fix
        return f"{by_adapt} {fix}" if by_adapt and "adapt()" not in fix else fix
    fix = _change_to_make(verdict, site)
    if by_adapt:
        fix = by_adapt if fix is _INSIDE_LAYER else f"{by_adapt} Without it: {fix}"
    elif verdict.id == "host-sync" and Owner.ADAPTED in site.through:
        fix = f"This waits once for each graph, so a fixed graph needs no change. Otherwise: {fix}"
    if verdict.id == "cpu-fallback" and verdict.releases:
        known = list(_releases.RELEASES)
        later = known[known.index(_releases.ordered(verdict.releases)[-1]) + 1 :]
        if later:
            fix += f" Or use release {later[0]} or later, which runs it on the card."
    return fix


def _what_adapt_does(verdict: Verdict, site: Site) -> str:
    if reroutes.could_cure(verdict.cause if verdict.id == "cpu-fallback" else verdict.id):
        return _ADAPT
    functions = {call.function for call in site.calls}
    if Owner.ADAPTED in site.through:
        return ""
    if verdict.id == "compile-dynamic-shapes" and functions & {*_SELF_LOOP_EDITS, "add_self_loops"}:
        return _ADAPT
    if verdict.id == "host-sync" and functions & _SELF_LOOP_EDITS:
        return _ADAPT_REMEMBERS
    return ""


def _change_to_make(verdict: Verdict, site: Site) -> str:
    layer = _library_layer(site)
    functions = {call.function for call in site.calls}
    if verdict.id == "host-sync" and site.through & {Owner.DGL, Owner.DGL_ADAPTER}:
        return _for_dgl(layer, site)
    if verdict.cause == "trip":
        return f"{_ON_CPU} A structure that depends on what the model learns needs this trip."
    if verdict.cause == "index_add" and _is_convertible(layer):
        return _CONVERT
    edits_loops = bool(functions & _SELF_LOOP_EDITS) or Owner.ADAPTED in site.through
    if verdict.cause in ("mask", "nonzero") and edits_loops:
        return _for_self_loops(layer)
    if verdict.cause == "read" and (argument := _missing_size(site)):
        return _for_missing_size(argument, site)
    if verdict.cause == "read" and Owner.ADAPTED in site.through and layer is None:
        return "Pass the number of groups, as `size=` to a global pooling and else as `dim_size=`."
    if layer is not None:
        return _INSIDE_LAYER
    if site.calls:
        if verdict.cause == "index_add" and "propagate" in functions:
            return (
                "`propagate` fetches the neighbours with `index_select`. Fetch them with "
                "`gdl_kit.ops.Graph.gather`, and aggregate with `gdl_kit.ops.scatter`."
            )
        return f"`{site.calls[-1].function}` does this itself. {_ON_CPU}"
    words = verdict.cause.strip("_")
    return next((fix for cause, fix in _REPLACEMENTS.items() if _begins(words, cause)), _ON_CPU)


def _for_dgl(layer: type | None, site: Site) -> str:
    if Owner.LOADER in site.through:
        return (
            "DGL samples and batches on the host. Leave the graph and the indices on the CPU, and "
            "move each batch to the card, which `DataLoader` does when given `device=`."
        )
    if layer is None:
        return (
            "DGL keeps a graph's structure on the host, so it waits whenever it needs ids or sizes "
            "from the card. If the graph is the same in every step, do this once, before "
            "`.to(device)`."
        )
    lines = [linecache.getline(call.filename, call.line) for call in site.calls[:1]]
    can_skip = "allow_zero_in_degree" in inspect.signature(layer).parameters
    if can_skip and any("in_degrees() == 0" in line for line in lines):
        return (
            f"`{layer.__name__}` checks in every call that each node has an incoming edge. Make "
            "sure of that once, as `dgl.add_self_loop` does, and pass `allow_zero_in_degree=True`."
        )
    return _INSIDE_LAYER


def fix_for_changing_sizes(loaders: list[Any], makes_dense_batches: bool, compiled: bool) -> str:
    """`loaders` are the program's own PaddedLoaders."""
    if makes_dense_batches and not any(loader.dense for loader in loaders):
        return (
            "This model calls `to_dense_batch`, so pad its batches with "
            "`gdl_kit.nn.PaddedLoader(loader, dense=True)`. Call `gdl_kit.nn.convert(model)` once, "
            "run the model inside `with gdl_kit.nn.masked(model, batch):`, and leave the spare "
            "graphs out of the loss with `batch.graph_mask`."
        )
    if loaders:
        return (
            "The batches are padded already. Give the loader fewer `buckets`; if the sizes change "
            "inside the model, as after a mask, a pooling or a radius graph, keep the shape there "
            "and mask the values."
        )
    fix = "Pad the batches to a few fixed sizes with `gdl_kit.nn.PaddedLoader`."
    if compiled:
        return f"{fix} If it is a Python number that changes, pass it as a tensor."
    return fix


def _begins(operator: str, cause: str) -> bool:
    """Whether the operator is `cause` or a form of it. `index_fill` is no form of `index`."""
    return operator == cause or (cause != "index" and operator.startswith(f"{cause}_"))


def _library_layer(site: Site) -> type | None:
    """The innermost layer, of a library other than torch, whose code the user cannot edit."""
    for module in site.modules:
        is_part = module.__name__.endswith("Aggregation") and module is not site.modules[-1]
        if not is_part and module.__module__.partition(".")[0] not in ("torch", "__main__"):
            return module
    return None


def _is_convertible(layer: type | None) -> bool:
    if layer is None:
        return False
    return layer.__name__ in _CONVERTIBLE and layer.__module__.startswith("torch_geometric.")


def _for_self_loops(layer: type | None) -> str:
    if _is_convertible(layer):
        return _CONVERT
    once = "Edit the self-loops once, on the CPU, with `AddSelfLoops` or `RemoveSelfLoops`"
    if layer is None:
        return f"{once}."
    options = inspect.signature(layer).parameters
    if "cached" in options:
        return f"If the graph is the same in every step, give `{layer.__name__}` `cached=True`."
    if "add_self_loops" in options:
        return f"{once}, and give `{layer.__name__}` `add_self_loops=False`."
    return _INSIDE_LAYER


def _missing_size(site: Site) -> str | None:
    """The argument that would save a library from reading a size, as named on its own line."""
    if not site.calls:
        return None
    innermost = site.calls[0]
    if innermost.owner is Owner.KIT_REDUCTION:
        return "dim_size"
    if innermost.function == "maybe_num_nodes":
        return "num_nodes"
    assigned = re.match(r"\s*(\w+) = ", linecache.getline(innermost.filename, innermost.line))
    return assigned[1] if assigned and assigned[1] in _SIZE_ARGUMENTS else None


def _for_missing_size(argument: str, site: Site) -> str:
    if not site.modules:
        function = site.calls[-1].function
        if re.fullmatch(r"global_\w+_pool", function):
            return f"Pass the number of graphs to `{function}`, as `size=`."
        return f"Pass `{argument}=` to `{function}`."
    called = site.modules[-1]
    takes = inspect.signature(called.forward).parameters  # type: ignore[attr-defined]
    for name in (argument, "batch_size"):
        if name in takes:
            return f"Pass `{name}=` when you call `{called.__name__}`."
    return _INSIDE_LAYER
