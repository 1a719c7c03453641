"""Assigns each operation to a sampled block.

Block 0 is the outermost. A block's targets are its first sources, and the next block's sources. So
a node value has a level: at level `k` it has the rows of block `k`'s sources, and reaches any later
level by dropping rows. Each operation runs at the latest level that its users allow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from gdl_kit.perf._compiler.language.nodes import EDGE, NODE, PARAMETER, Function, Node

HopsOf = Callable[[Function], int]


def count_hops(function: Function, hops_of: HopsOf) -> int:
    earliest: dict[Node, int] = {}
    for node in function.order:
        # An argument needed `shift` levels from here cannot come before its own earliest level.
        bounds = [earliest[arg] - shift for arg, shift in _shifts(node, hops_of)]
        earliest[node] = max([0, *bounds])
    return earliest[function.output]


def assign_blocks(function: Function, hops_of: HopsOf) -> Function:
    hops = count_hops(function, hops_of)
    wanted: dict[Node, set[int]] = defaultdict(set, {function.output: {hops}})
    for node in reversed(function.order):
        for level in _levels(node, wanted[node]):
            for arg, shift in _shifts(node, hops_of):
                wanted[arg].add(level + shift)

    new: dict[tuple[Node, int], Node] = {}
    for node in function.order:
        for level in _levels(node, wanted[node]):
            args = tuple(
                new[arg, 0 if arg.kind == PARAMETER else level + shift]
                for arg, shift in _shifts(node, hops_of)
            )
            first = level + min((shift for _, shift in _shifts(node, hops_of)), default=0)
            block = first if node.kind == NODE else level
            if node.op == "constant" and level == hops:  # no block has these rows as its sources
                whole = replace(node, block=hops - 1)
                new[node, level] = Node("rows", (whole,), NODE, node.shape, block=hops - 1)
            else:
                new[node, level] = node if node.op == "input" else replace(node, args=args)
                new[node, level].block = block
        if node.kind == NODE:
            made = min(level for level in range(hops + 1) if (node, level) in new)
            for level in wanted[node] - {made}:
                rows = Node("rows", (new[node, made],), NODE, node.shape, block=level - 1)
                new[node, level] = rows
    return Function(function.layer, function.inputs, new[function.output, hops])


def _levels(node: Node, wanted: set[int]) -> list[int]:
    """The levels at which to compute `node`. Blocks share no edges, so each needs edge values."""
    if node.kind == PARAMETER or node.op == "input":
        return [0]
    return sorted(wanted) if node.kind == EDGE else [min(wanted)]


def _shifts(node: Node, hops_of: HopsOf) -> Iterator[tuple[Node, int]]:
    """Each argument, with its level minus the node's level."""
    for arg in node.args:
        if node.op in ("reduce", "aggregate"):
            yield arg, -1
        elif node.op == "graph_call":
            yield arg, -hops_of(node.detail)
        else:
            yield arg, 1 if node.op == "dst" else 0
