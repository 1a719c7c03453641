"""Runs a traced model as written, in plain torch. Every back end must give the same results."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gdl_kit.perf._compiler.language import layers
from gdl_kit.perf._compiler.language.nodes import Function, Node
from gdl_kit.perf._compiler.language.sizes import OPERATORS, Argument
from gdl_kit.perf._compiler.language.tracer import Program

_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(F, name) for name in ("relu", "elu", "gelu", "softplus")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "exp", "log", "sqrt")},
    "div": operator.truediv,
    "dot": lambda a, b: (a * b).sum(-1, keepdim=True),
    "concat": lambda *parts: torch.cat(parts, dim=-1),
    "normalize": lambda x: F.normalize(x, dim=-1),
    "unsqueeze": lambda x: x[:, None],
    "join_heads": lambda x: x.flatten(1),
    "mean_heads": lambda x: x.mean(1),
}


class Interpreter(nn.Module):
    def __init__(self, program: Program, in_features: int, out_features: int) -> None:
        super().__init__()
        self._program = program
        self._sizes = {"in_features": in_features, "out_features": out_features}
        self._fill(self, program.model)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if self._program.model.self_loops:
            loops = torch.arange(len(x), device=x.device).expand(2, -1)
            edge_index = torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], dim=1)
        return self._run(self._program.main, [x], edge_index, x)

    def _run(self, function: Function, inputs: list[Tensor], edges: Tensor, x: Tensor) -> Tensor:
        values: dict[Node, Any] = dict(zip(function.inputs, inputs, strict=True))
        for node in function.order:
            if node.op != "input":
                values[node] = self._step(node, [values[arg] for arg in node.args], edges, x)
        return values[function.output]

    def _step(self, node: Node, args: list[Tensor], edges: Tensor, x: Tensor) -> Any:
        source, target = edges
        match node.op:
            case "number":
                return self._number(node.detail)
            case "parameter":
                return self._part(node.detail)
            case "module":
                return self._part(node.detail)(*args)
            case "call" | "graph_call":
                return self._run(node.detail, args, edges, x)
            case "pow":
                return args[0] ** self._number(node.detail)
            case "leaky_relu":
                return F.leaky_relu(args[0], node.detail)
            case "clamp":
                return args[0].clamp(*node.detail)
            case "dropout":
                return F.dropout(args[0], node.detail, self.training)
            case "heads":
                return args[0].unflatten(1, (self._number(node.detail), -1))
            case "degree":
                return _reduce("sum", x.new_ones(len(target), 1), target, len(x))
            case "src":
                return args[0][source]
            case "dst":
                return args[0][target]
            case "reduce":
                return _reduce(node.detail, args[0], target, len(x))
            case "softmax":
                raised = (args[0] - _reduce("max", args[0].detach(), target, len(x))[target]).exp()
                return raised / _reduce("sum", raised, target, len(x))[target]
        return _PLAIN[node.op](*args)

    def _number(self, number: Any) -> Any:
        term = getattr(number, "term", number)
        if isinstance(term, Argument):
            return self._sizes[term.name] if term.given is None else self._number(term.given)
        if isinstance(term, tuple):
            return OPERATORS[term[0]][0](*map(self._number, term[1:]))
        return term

    def _part(self, part: object) -> Any:
        path = self._program.parts.path(part, self._program.model) or ()
        return reduce(getattr, map(str, path), self)

    def _fill(self, module: nn.Module, layer: layers.Layer) -> nn.Module:
        for name, part in self._program.parts.members(layer).items():
            setattr(module, name, self._build(part))
        return module

    def _build(self, part: Any) -> Any:
        if isinstance(part, list):
            return nn.ModuleList(map(self._build, part))
        if isinstance(part, layers.Layer):
            return self._fill(nn.Module(), part)
        if isinstance(part, layers.Linear):
            takes, gives = map(self._number, part._sizes)
            return nn.Linear(takes, gives, bias=part._bias)
        if isinstance(part, layers.LayerNorm):
            return nn.LayerNorm(self._number(part._sizes[0]))
        shape = [self._number(size) for size in part._node.shape]
        if part._init != "glorot":
            return nn.Parameter(torch.full(shape, part._init))
        fan_in, fan_out = shape if len(shape) == 2 else (shape[0], 1)
        bound = math.sqrt(6 / (fan_in + fan_out))
        return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def _reduce(how: str, messages: Tensor, target: Tensor, count: int) -> Tensor:
    index = target.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    shape = (count, *messages.shape[1:])
    arrived = messages.new_zeros(shape).scatter_add(0, index, torch.ones_like(messages))
    if how in ("sum", "mean"):
        total = messages.new_zeros(shape).scatter_add(0, index, messages)
        return total if how == "sum" else total / arrived.clamp(min=1)
    start = messages.new_full(shape, -math.inf if how == "max" else math.inf)
    return torch.where(arrived > 0, start.scatter_reduce(0, index, messages, f"a{how}"), 0)
