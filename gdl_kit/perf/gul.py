"""A unified language for graph networks: plain Python, traced once and then translated.

    class Gated(gul.Layer):
        def __init__(self, width):
            self.recv, self.send, self.value = (gul.Linear(width, width) for _ in range(3))

        def forward(self, g, h):
            gate = gul.sigmoid(g.dst(self.recv(h)) + g.src(self.send(h)))  # one row per edge
            return h + g.sum(gate * g.src(self.value(h)))  # one row per node

The idea is GNNPerf's. The language is our own design, and does not read GNNPerf's files.
"""

from gdl_kit.perf._compiler.language.errors import ModelError
from gdl_kit.perf._compiler.language.functions import (
    abs,
    clamp,
    concat,
    dot,
    dropout,
    elu,
    exp,
    gelu,
    join_heads,
    leaky_relu,
    log,
    mean_heads,
    normalize,
    relu,
    sigmoid,
    softplus,
    split_heads,
    sqrt,
    tanh,
)
from gdl_kit.perf._compiler.language.layers import Layer, LayerNorm, Linear, Model, Parameter
from gdl_kit.perf._compiler.language.values import Graph, Value

__all__ = [
    "Graph",
    "Layer",
    "LayerNorm",
    "Linear",
    "Model",
    "ModelError",
    "Parameter",
    "Value",
    "abs",
    "clamp",
    "concat",
    "dot",
    "dropout",
    "elu",
    "exp",
    "gelu",
    "join_heads",
    "leaky_relu",
    "log",
    "mean_heads",
    "normalize",
    "relu",
    "sigmoid",
    "softplus",
    "split_heads",
    "sqrt",
    "tanh",
]
