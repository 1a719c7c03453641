"""Assembles the generated module: imports, `prepare`, a class for each layer, and `Model`."""

from __future__ import annotations

import re
from collections import defaultdict
from textwrap import indent
from types import SimpleNamespace
from typing import Any

from gdl_kit.perf._compiler.language import layers
from gdl_kit.perf._compiler.language.errors import ModelError
from gdl_kit.perf._compiler.language.nodes import Function, Node, in_order
from gdl_kit.perf._compiler.language.parts import unused_name
from gdl_kit.perf._compiler.language.sizes import render
from gdl_kit.perf._compiler.language.tracer import Program
from gdl_kit.perf._compiler.lowering.backend import Backend, Methods, Reserved, named
from gdl_kit.perf._compiler.lowering.blocks import assign_blocks, count_hops
from gdl_kit.perf._compiler.lowering.constants import Constants
from gdl_kit.perf._compiler.lowering.dgl import Dgl
from gdl_kit.perf._compiler.lowering.kit import Kit
from gdl_kit.perf._compiler.lowering.pyg import Pyg, PygCsr
from gdl_kit.perf._compiler.lowering.rewrite import rewrite
from gdl_kit.perf._compiler.lowering.rowwise import HEAD_SCORES, rowwise
from gdl_kit.perf._compiler.lowering.scope import Scope
from gdl_kit.perf._compiler.lowering.writer import Code, write

BACKENDS: dict[str, type[Backend]] = {backend.mode: backend for backend in (Pyg, PygCsr, Dgl, Kit)}
# The installed packages of the frameworks, whose versions the results record.
DISTRIBUTIONS = tuple(dict.fromkeys(b.distribution for b in BACKENDS.values() if b.distribution))

_RESERVED = Reserved(
    classes=["Model", "Prepared", "F", "HOPS"],
    functions=["self", "g", "block", "blocks", "torch", "nn", "F", "head_scores", "float", "len"],
    in_prepare=["edge_index", "size", "num_nodes", "device", "dtype", "degree"],
)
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


def _all_reserved() -> Reserved:
    """The names that any back end reserves, so that all translations rename a user's alike."""
    each = [_RESERVED, *(backend.reserved for backend in BACKENDS.values())]
    return Reserved(*(sorted(set().union(*names)) for names in zip(*each, strict=True)))


class _Module:
    def __init__(self, program: Program, mode: str, blocks: bool) -> None:
        self.program, self.blocks = program, blocks
        self.reserved = _all_reserved()
        self.backend = BACKENDS[mode](blocks, self._hops_of, self.reserved.functions)
        self.constants = Constants(self.reserved.fields)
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
        gap = "\n\n" if self.blocks else "\n\n\n"  # two blank lines before a class or function
        return f"{header}\n\n{self._imports(body)}{gap}{body}\n"

    def _hops_of(self, function: Function) -> int:
        return self.hops[id(function.layer)]

    def _lower(self, function: Function) -> None:
        for node in function.order:
            if isinstance(node.detail, Function) and id(node.detail.layer) not in self.functions:
                self._lower(node.detail)
        lowered = rewrite(function, prefers_edge_weights=self.backend.prefers_edge_weights)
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
            self.classes[key] = unused_name(
                key[0], {*self.reserved.classes, *self.classes.values()}
            )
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
        bias = ", bias=False" if isinstance(part, layers.Linear) and not part._bias else ""
        kind = "Linear" if isinstance(part, layers.Linear) else "LayerNorm"
        return f"nn.{kind}({', '.join(map(size, part._sizes))}{bias})"

    def _prepare(self, classes: str) -> tuple[str, str]:
        loops, constants = self.program.model.self_loops, self.constants.names
        kinds = [(name, node.kind) for node, name in constants.items()]
        graph_class, ending = self.backend.prepared(kinds, classes)
        lines = ["edge_index = edge_index.cpu()"]
        if loops:
            count = "size[1]" if self.blocks else "num_nodes"
            lines += [
                f"loops = torch.arange({count}).expand(2, -1)",
                "edge_index = torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], 1)",
            ]
        if constants:
            lines.append(f"degree = {self._degree()}")
        codes: dict[Node, Code] = {}
        plain: Any = SimpleNamespace(size=lambda number, within: render(number, str, within))
        for node in in_order(Node("all", tuple(constants), "", ()))[:-1]:
            args = [codes[arg] for arg in node.args]
            if node.op == "degree":
                codes[node] = Code("degree")
            elif node.op in ("src", "dst"):
                row = 0 if node.op == "src" else 1
                codes[node] = named(Code(f"{{0:5}}[edge_index[{row}]]", args), node)
            else:
                codes[node] = named(rowwise(node, args, plain), node)
        # As arguments of the last statement, these variables are never assigned to on the way.
        held = [Code(name) for name in self.reserved.in_prepare]
        last = Code(ending, [*(codes[node] for node in constants), *held])
        lines += write(last, held, self.reserved.functions)
        if not self.blocks:
            opening = _WHOLE
        elif constants:
            opening = _BLOCK.format("", ", self-loops apart" if loops else "")
        else:
            opening = _BLOCK.format("=None", "; this model ignores it")
        return graph_class, "\n".join([opening, indent("\n".join(lines), "    ")])

    def _degree(self) -> str:
        """The expression with which `prepare` gets the degrees as a column."""
        if not self.blocks:
            return "torch.bincount(edge_index[1], minlength=num_nodes).to(dtype)[:, None]"
        given = 'degree.to("cpu", dtype)[:, None]'
        return f"{given} + 1" if self.program.model.self_loops else given

    def _imports(self, body: str) -> str:
        candidates = {**_IMPORTS, **self.backend.imports}
        wanted = [line for key, line in candidates.items() if _mentions(body, key)]
        lines = sorted(line for line in wanted if line.startswith("import "))
        names = defaultdict(list)  # the names from one module share a line
        for line in wanted:
            if line.startswith("from "):
                start, _, name = line.partition(" import ")
                names[start].append(name)
        lines += [f"{start} import {', '.join(names[start])}" for start in sorted(names)]
        if "@dataclass" in body:
            lines = ["from dataclasses import dataclass", "", *lines]
        return "\n".join(lines)


def _define(signature: str, lines: list[str]) -> str:
    return f"def {signature}:\n" + indent("\n".join(lines), "    ")


def _mentions(code: str, key: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(key)}", code) is not None
