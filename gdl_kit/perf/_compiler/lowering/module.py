"""Assembles the generated module: imports, `prepare`, a class for each layer, and `Model`."""

from __future__ import annotations

import re
from textwrap import indent
from types import SimpleNamespace
from typing import Any

from gdl_kit.perf._compiler.language import layers
from gdl_kit.perf._compiler.language.errors import ModelError
from gdl_kit.perf._compiler.language.nodes import Function, Node, in_order
from gdl_kit.perf._compiler.language.parts import unused_name
from gdl_kit.perf._compiler.language.sizes import render
from gdl_kit.perf._compiler.language.tracer import Program
from gdl_kit.perf._compiler.lowering.backend import Backend, Methods, named
from gdl_kit.perf._compiler.lowering.blocks import assign_blocks, count_hops
from gdl_kit.perf._compiler.lowering.constants import Constants
from gdl_kit.perf._compiler.lowering.dgl import Dgl
from gdl_kit.perf._compiler.lowering.kit import Kit
from gdl_kit.perf._compiler.lowering.pyg import Pyg, PygCsr
from gdl_kit.perf._compiler.lowering.rewrite import rewrite
from gdl_kit.perf._compiler.lowering.rowwise import HEAD_SCORES, rowwise
from gdl_kit.perf._compiler.lowering.scope import Scope
from gdl_kit.perf._compiler.lowering.writer import Code, write

BACKENDS: dict[str, type[Backend]] = {"pyg": Pyg, "pyg-csr": PygCsr, "dgl": Dgl, "kit": Kit}

_TAKEN = ("Model", "Prepared", "Graph", "MessagePassing", "Neighbours", "SparseSum", "F", "HOPS")
_IMPORTS = {
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "nn.": "from torch import nn",
}
_GLOROT = """def glorot(*shape):
    bound = (6 / (sum(shape) + (len(shape) == 1))) ** 0.5
    return torch.empty(shape).uniform_(-bound, bound)"""
_WHOLE = '''def prepare(edge_index, num_nodes, device="cpu", dtype=torch.float32):
    """The graph as the model takes it. Call this once, and keep the result."""'''
_BLOCK = '''def prepare(edge_index, size, degree{}, device="cpu", dtype=torch.float32):
    """One sampled block. Its targets are its first sources, and size is (sources, targets).

    degree is each source's number of incoming edges in the whole graph{}.
    """'''


def generate(program: Program, mode: str, blocks: bool) -> str:
    return _Module(program, mode, blocks).source()


class _Module:
    def __init__(self, program: Program, mode: str, blocks: bool) -> None:
        self.program, self.blocks = program, blocks
        self.backend = BACKENDS[mode](blocks, self._hops_of)
        self.constants = Constants()
        self.functions: dict[int, Function] = {}
        self.hops: dict[int, int] = {}
        self.classes: dict[tuple[str, str], str] = {}

    def source(self) -> str:
        model, main = self.program.model, self.program.main
        self._lower(main)
        hops = self._hops_of(main)
        if self.blocks and hops == 0:
            raise ModelError(
                f"{type(model).__name__} reads no neighbours, so it has no blocks",
                *self.program.place,
            )
        name, _ = self._class(model)
        classes = "\n\n\n".join(f"class {n}{text}" for (_, text), n in self.classes.items())
        helpers = {"glorot(": _GLOROT, "head_scores(": HEAD_SCORES, **self.backend.helpers}
        used = [text for key, text in helpers.items() if _mentions(classes, key)]
        sections = [*self._prepare(classes), *used, classes, f"Model = {name}"]
        body = "\n\n\n".join(filter(None, sections))
        if self.blocks:
            call = "model(x, [prepare(edge_index, size, degree) for each hop, outermost first])"
            body = f"HOPS = {hops}\nSELF_LOOPS = {bool(model.self_loops)}\n\n\n{body}"
        else:
            call = "model(x, prepare(edge_index, len(x)))"
        usage = f"model = Model(in_features, out_features)\nout = {call}"
        header = f'"""{name} for {self.backend.title}.\n\n{usage}\n"""'
        return f"{header}\n\n{self._imports(body)}\n\n{'' if self.blocks else chr(10)}{body}\n"

    def _hops_of(self, function: Function) -> int:
        return self.hops[id(function.layer)]

    def _lower(self, function: Function) -> None:
        for node in function.order:
            if isinstance(node.detail, Function) and id(node.detail.layer) not in self.functions:
                self._lower(node.detail)
        lowered = rewrite(function, weights_are_free=self.backend.weights_are_free)
        lowered = self.constants.extract(lowered)
        hops = self.hops[id(function.layer)] = count_hops(lowered, self._hops_of)
        if self.blocks and hops:
            lowered = assign_blocks(lowered, self._hops_of)
        self.functions[id(function.layer)] = lowered

    def _class(self, layer: layers.Layer) -> tuple[str, Scope]:
        """Layers of one class whose code comes out the same share a generated class."""
        hops = self.hops.get(id(layer), 0) if self.blocks else None
        scope = Scope(layer, self.program.parts, blocks=hops)
        members = self.program.parts.members(layer)
        made = {name: self._construct(part, scope) for name, part in members.items()}
        function = self.functions.get(id(layer))
        methods = self.backend.methods(function, scope) if function else Methods()
        arguments = ["in_features", "out_features"] if scope.is_model else dict(scope.given())
        init = [f"super().__init__({methods.base_arguments})"]
        init += [f"self.{name} = {text}" for name, text in {**scope.stored, **made}.items()]
        bodies = {f"__init__({', '.join(['self', *arguments])})": init, **methods.bodies}
        text = "\n\n".join(_define(signature, lines) for signature, lines in bodies.items())
        key = type(layer).__name__, f"({methods.base}):\n{indent(text, '    ')}"
        if key not in self.classes:
            self.classes[key] = unused_name(key[0], {*_TAKEN, *self.classes.values()})
        return self.classes[key], scope

    def _construct(self, part: Any, scope: Scope) -> str:
        size = scope.size_in_init
        if isinstance(part, list):
            items = "".join(f"    {self._construct(item, scope)},\n" for item in part)
            return f"nn.ModuleList([\n{items}])"
        if isinstance(part, layers.Layer):
            name, inner = self._class(part)
            texts, positional = [], True
            for argument, given in inner.given():
                positional &= size(given) == argument
                texts.append(argument if positional else f"{argument}={size(given)}")
            return f"{name}({', '.join(texts)})"
        if isinstance(part, layers.Parameter):
            shape = ", ".join(map(size, part._node.shape))
            named_fills = {"glorot": "glorot", 0: "torch.zeros", 1: "torch.ones"}
            if part._init in named_fills:
                return f"nn.Parameter({named_fills[part._init]}({shape}))"
            return f"nn.Parameter(torch.full([{shape}], {size(part._init)}))"
        bias = ", bias=False" * (isinstance(part, layers.Linear) and not part._bias)
        kind = "Linear" if isinstance(part, layers.Linear) else "LayerNorm"
        return f"nn.{kind}({', '.join(map(size, part._sizes))}{bias})"

    def _prepare(self, classes: str) -> tuple[str, str]:
        loops, constants = self.program.model.self_loops, self.constants.names
        record, ending = self.backend.prepared([(n, c.kind) for c, n in constants.items()], classes)
        lines = ["edge_index = edge_index.cpu()"]
        if loops:
            count = "size[1]" if self.blocks else "num_nodes"
            lines += [
                f"loops = torch.arange({count}).expand(2, -1)",
                "edge_index = torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], 1)",
            ]
        if self.blocks:
            degree = 'degree = degree.to("cpu", dtype)[:, None]' + " + 1" * loops
        else:
            degree = (
                "degree = torch.bincount(edge_index[1], minlength=num_nodes).to(dtype)[:, None]"
            )
        lines += [degree] * bool(constants)
        codes: dict[Node, Code] = {}
        plain: Any = SimpleNamespace(size=lambda number, within: render(number, str, within))
        for node in in_order(Node("all", tuple(constants), "", ()))[:-1]:
            args = [codes[arg] for arg in node.args]
            if node.op == "degree":
                codes[node] = Code("degree")
            elif node.op in ("src", "dst"):
                code = Code(f"{{0:5}}[edge_index[{int(node.op == 'dst')}]]", args)
                codes[node] = named(code, node)
            else:
                codes[node] = named(rowwise(node, args, plain), node)
        fixed = (
            "edge_index",
            "size",
            "num_nodes",
            "device",
            "dtype",
            "ones",
            "adj_t",
            "counts",
            "graph",
        )
        held = [Code(name) for name in (*fixed, "degree")]
        lines += write(Code(ending, [*(codes[node] for node in constants), *held]), held)
        opening = _WHOLE
        if self.blocks:
            remark = ", self-loops apart" * loops if constants else "; this model ignores it"
            opening = _BLOCK.format("=None" * (not constants), remark)
        return record, "\n".join([opening, indent("\n".join(lines), "    ")])

    def _imports(self, body: str) -> str:
        wanted = [
            line
            for key, line in {**_IMPORTS, **self.backend.imports}.items()
            if _mentions(body, key)
        ]
        for start in ("from torch_geometric.utils import ", "from gdl_kit.ops import "):
            names = [line.removeprefix(start) for line in wanted if line.startswith(start)]
            wanted = [line for line in wanted if not line.startswith(start)]
            wanted += [start + ", ".join(names)] * bool(names)
        third_party = "\n".join(sorted(wanted, key=lambda line: (line[0] == "f", line)))
        return "from dataclasses import dataclass\n\n" * ("@dataclass" in body) + third_party


def _define(signature: str, lines: list[str]) -> str:
    return f"def {signature}:\n" + indent("\n".join(lines), "    ")


def _mentions(code: str, key: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(key)}", code) is not None
