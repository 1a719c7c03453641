"""The two back ends for PyG.

A layer with one reduction becomes a `MessagePassing`. A layer with several becomes a plain module,
which holds a `MessagePassing` for each kind of aggregation.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, ClassVar

from gdl_kit.perf._compiler.language.nodes import EDGE, NODE, PARAMETER, Function, Node, in_order
from gdl_kit.perf._compiler.language.parts import unused_name
from gdl_kit.perf._compiler.lowering.backend import (
    Backend,
    Methods,
    Primitive,
    Reserved,
    constant_field,
    named,
    prepared_dataclass,
)
from gdl_kit.perf._compiler.lowering.scope import Scope
from gdl_kit.perf._compiler.lowering.writer import PRODUCT, Code, write
from gdl_kit.perf._step import categories

# The functions of `torch_geometric.utils` that the profiler marks, with their categories.
_UTILITIES = {
    "softmax": categories.SOFTMAX,
    "scatter": categories.AGGREGATE,
    "spmm": categories.AGGREGATE,
}
_SUFFIXES = {"src": "_j", "dst": "_i"}
_USED_BY_PROPAGATE = """edge_index index ptr size dim_size adj_t inputs out kwargs i j fuse
mutable_size res hook""".split()
_NEIGHBOURS = """class Neighbours(MessagePassing):
    def __init__(self, aggr):
        super().__init__(aggr=aggr, node_dim=0)

    def forward(self, x, g, weight=None):
        return self.propagate(g.edge_index, x=(x, None), weight=weight, size=g.size)

    def message(self, x_j, weight):
        return x_j if weight is None else weight * x_j"""
_SPARSE_SUM = """class SparseSum(MessagePassing):
    def __init__(self):
        super().__init__(aggr="sum")

    def forward(self, x, g):
        return self.propagate(g.adj_t, x=x)

    def message_and_aggregate(self, adj_t, x):
        return spmm(adj_t, x, reduce="sum")"""


class Pyg(Backend):
    mode = "pyg"
    title = "PyG"
    imports: ClassVar = {
        "MessagePassing": "from torch_geometric.nn import MessagePassing",
        **{
            f"{name}(": f"from torch_geometric.utils import {name}"
            for name in ("scatter", "softmax", "spmm", "to_torch_csr_tensor")
        },
    }
    helpers: ClassVar = {"Neighbours(": _NEIGHBOURS, "SparseSum(": _SPARSE_SUM}
    reserved = Reserved(
        classes=["MessagePassing", "Neighbours", "SparseSum"],
        functions=["scatter", "softmax", "spmm"],
        # The last three are arguments of `message`, which receives constants under their own names.
        fields=["edge_index", "size", "adj_t", "counts", "index", "ptr", "dim_size"],
        in_prepare=["ones", "adj_t", "counts"],
    )
    distribution = "torch_geometric"
    message_passing_advice: ClassVar[str | None] = (
        "On an edge list, PyG builds a tensor with a row for each edge. The mode kit, and dgl "
        "where it runs, sum the neighbours' rows, weighted or not, without one."
    )

    @staticmethod
    def load() -> Any:
        return importlib.import_module("torch_geometric.nn")

    @staticmethod
    def primitives(code: ModuleType) -> Iterator[Primitive]:
        if pyg := sys.modules.get("torch_geometric.nn"):
            yield Primitive(pyg.MessagePassing, "_index_select", categories.GATHER)
            yield Primitive(pyg.MessagePassing, "aggregate", categories.AGGREGATE)
        # The model and PyG's layers import the utilities by name, so each has its own reference.
        prefix = "torch_geometric.nn.conv."
        layers = [module for name, module in sys.modules.items() if name.startswith(prefix)]
        for module in (code, *layers):
            for name, category in _UTILITIES.items():
                defined_in = getattr(vars(module).get(name), "__module__", None) or ""
                if defined_in.startswith("torch_geometric.utils"):
                    yield Primitive(module, name, category)

    def is_sparse_product(self, node: Node) -> bool:
        return False

    def methods(self, function: Function, scope: Scope) -> Methods:
        reductions = [node for node in function.order if node.op in ("reduce", "aggregate")]
        if len(reductions) != 1 or self.is_sparse_product(reductions[0]):
            return super().methods(function, scope)
        codes, signature = self.begin(function, scope)
        inputs = list(codes.values())
        bodies: dict[str, list[str]] = {}
        for node in function.order:
            if node is reductions[0]:
                codes[node], bodies = self._propagate(node, codes, scope)
            elif node not in codes and (node.kind != EDGE or node.op == "constant"):
                codes[node] = self.lower(node, codes, scope)
        forward = write(Code("return {0}", [codes[function.output]]), inputs, self.global_names)
        arguments = f'aggr="{reductions[0].detail}", node_dim=0'
        return Methods("MessagePassing", arguments, {signature: forward, **bodies})

    def on_graph(self, node: Node, args: Sequence[Code], g: str, scope: Scope) -> Code:
        targets, how = f"{g}.edge_index[1]", f'"{node.detail}"'
        if node.op == "aggregate":
            step = scope.store(f"{node.detail}_neighbours", f"Neighbours({how})")
            weight = ", {1}" if len(args) == 2 else ""
            return Code(f"{step}({{0}}, {g}{weight})", args)
        template = {
            "src": f"{{0:5}}.index_select(0, {g}.edge_index[0])",
            "dst": f"{{0:5}}.index_select(0, {targets})",
            "softmax": f"softmax({{0}}, {targets}, num_nodes={g}.size[1])",
            "reduce": f"scatter({{0}}, {targets}, 0, {g}.size[1], {how})",
        }[node.op]
        return Code(template, args)

    def prepared(self, constants: Sequence[tuple[str, str]], code: str) -> tuple[str, str]:
        size = "size" if self.blocks else "(num_nodes, num_nodes)"
        fields = [("edge_index", "torch.Tensor"), ("size", "tuple  # sources, targets")]
        given, lines = ["edge_index.to(device)", size], []
        if "SparseSum(" in code:
            ones = "torch.ones(edge_index.size(1), dtype=dtype)"
            shape = "size[::-1]" if self.blocks else "num_nodes"
            lines += [
                f"ones = {ones}",
                f"adj_t = to_torch_csr_tensor(edge_index.flip(0), ones, {shape})",
            ]
            fields.append(("adj_t", "torch.Tensor  # CSR, one row per target"))
            given.append("adj_t.to(device)")
        if ".counts" in code:
            count = "size[1]" if self.blocks else "num_nodes"
            counted = f"torch.bincount(edge_index[1], minlength={count})"
            lines.append(f"counts = {counted}.clamp(min=1).to(dtype).unsqueeze(1)")
            fields.append(("counts", "torch.Tensor  # what a mean divides by"))
            given.append("counts.to(device)")
        fields += [constant_field(name, kind) for name, kind in constants]
        given += [f"{{{index}:5}}.to(device)" for index in range(len(constants))]
        return prepared_dataclass(fields, given, lines)

    def _propagate(
        self, reduction: Node, outer: dict[Node, Code], scope: Scope
    ) -> tuple[Code, dict[str, list[str]]]:
        """The call of `propagate`, and a `message` that holds all the work on edges."""
        passed: dict[str, dict[str, Node]] = {}  # by keyword, then by the suffix that message sees
        seen: dict[str, Code] = {}

        def receive(node: Node, suffix: str) -> Code:
            keyword = next((k for k, ends in passed.items() if node in ends.values()), None)
            if keyword is None:
                preferred = re.sub(r"(_[ij])+$", "", node.name or "x")
                keyword = unused_name(preferred, [*self.global_names, *_USED_BY_PROPAGATE, *passed])
            passed.setdefault(keyword, {})[suffix] = node
            return seen.setdefault(keyword + suffix, Code(keyword + suffix))

        inner: dict[Node, Code] = {}
        special = ""
        for node in _edge_work(reduction):
            if node.op in _SUFFIXES:
                inner[node] = receive(node.args[0], _SUFFIXES[node.op])
            elif node.op == "constant":
                inner[node] = receive(node, "")
            elif node.op == "softmax":
                special = ", index, ptr, size_i"
                inner[node] = named(Code(f"softmax({{0}}{special})", [inner[node.args[0]]]), node)
            else:
                inner[node] = self.lower(node, inner, scope)
        if reduction.op == "reduce":
            message = inner[reduction.args[0]]
        else:
            message = receive(reduction.args[0], "_j")
            if len(reduction.args) == 2:
                message = Code("{0:2} * {1}", [inner[reduction.args[1]], message], PRODUCT)

        keywords = []
        values: list[Code] = []
        for keyword, ends in passed.items():
            slot = f"{{{len(values)}}}"
            values += [outer[node] for node in ends.values()]
            if self.blocks and "" not in ends:  # the two ends have different numbers of rows
                slot = f"({', '.join(slot if end in ends else 'None' for end in ('_j', '_i'))})"
            keywords.append(f"{keyword}={slot}")
        g = scope.graph(reduction.block)
        call = f"self.propagate({g}.edge_index, {', '.join(keywords)}, size={g}.size)"
        held = [Code(name) for name in ("index", "ptr", "size_i")]
        body = write(
            Code("return {0}", [message, *held]), [*seen.values(), *held], self.global_names
        )
        return named(Code(call, values), reduction), {
            f"message(self, {', '.join(seen)}{special})": body
        }


class PygCsr(Pyg):
    """Like `Pyg`, but an unweighted sum or mean becomes a product with a CSR matrix."""

    mode = "pyg-csr"
    title = "PyG with a CSR matrix"
    why_not_on_gaudi = "Sparse tensors cannot be put on Gaudi"
    message_passing_advice = None

    def is_sparse_product(self, node: Node) -> bool:
        plain = node.op == "aggregate" and len(node.args) == 1 and len(node.shape) == 1
        return plain and node.detail in ("sum", "mean")

    def on_graph(self, node: Node, args: Sequence[Code], g: str, scope: Scope) -> Code:
        if not self.is_sparse_product(node):
            return super().on_graph(node, args, g, scope)
        call = f"{scope.store('sparse_sum', 'SparseSum()')}({{0}}, {g})"
        if node.detail == "sum":
            return Code(call, args)
        return Code(f"{call} / {g}.counts", args, PRODUCT)


def _edge_work(reduction: Node) -> list[Node]:
    """The values per edge that feed the reduction, and the parameters that they use, in order."""
    order, wanted = in_order(reduction), set(reduction.args)
    for node in reversed(order):
        if node in wanted and node.kind in (EDGE, PARAMETER):
            wanted.update(node.args)
    return [node for node in order if node in wanted and node.kind != NODE]
