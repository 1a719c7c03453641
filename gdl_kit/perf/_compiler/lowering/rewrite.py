"""The rewrites that every back end gets, so that comparing them compares the frameworks.

Work moves from edges to nodes only if it is finite on every node: a division by the degree is
harmless on the edges, and would put NaN on the isolated nodes.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial, reduce

from gdl_kit.perf._compiler.language import nodes
from gdl_kit.perf._compiler.language.layers import Linear
from gdl_kit.perf._compiler.language.nodes import EDGE, GRAPH_OPS, NODE, PARAMETER, Function, Node
from gdl_kit.perf._compiler.language.sizes import Unknown, plain_number
from gdl_kit.perf._compiler.lowering.constants import fixed_by_graph

_MAX_FACTORS = 16


def rewrite(function: Function, *, prefers_edge_weights: bool) -> Function:
    """With `prefers_edge_weights`, scaling by degrees stays one precomputed weight per edge."""
    fixed = fixed_by_graph(function.order)
    new: dict[Node, Node] = {}
    for node in function.order:
        if node.op == "reduce":
            weights = fixed if prefers_edge_weights else set()
            result = _fuse(node, new, weights)
        elif node.args:
            result = _onto_nodes(replace(node, args=tuple(new[arg] for arg in node.args)))
        else:
            result = node
        result.name = result.name or node.name
        new[node] = result
    return _join_scores(Function(function.layer, function.inputs, new[function.output]))


def _join_scores(function: Function) -> Function:
    """Turn the dot products of one value's heads with several parameters into a matrix product."""
    groups = defaultdict(list)
    for node in function.order:
        if node.op == "dot" and len(node.shape) == 2 and node.kind != PARAMETER:
            rows, vectors = sorted(node.args, key=lambda arg: arg.kind == PARAMETER)
            if vectors.op == "parameter" and nodes.same_shape(rows.shape, vectors.shape):
                groups[rows].append((node, vectors))
    members = {node: rows for rows, group in groups.items() for node, _ in group}
    new: dict[Node, Node] = {}
    joined: dict[Node, Node] = {}
    for node in function.order:
        if node not in members:
            args = tuple(new[arg] for arg in node.args)
            new[node] = replace(node, args=args) if args else node
            continue
        rows = members[node]
        dots, parameters = zip(*groups[rows], strict=True)
        if rows not in joined:
            name = "scores" if len(dots) > 1 else node.name
            joined[rows] = replace(node, op="scores", args=(new[rows], *parameters), name=name)
        one = replace(node, op="column", args=(joined[rows],), detail=dots.index(node))
        new[node] = one if len(dots) > 1 else joined[rows]
    return Function(function.layer, function.inputs, new[function.output])


def _onto_nodes(node: Node) -> Node:
    """Rewrite `f(src(a), src(b))` as `src(f(a, b))`."""
    if node.kind != EDGE or node.op in GRAPH_OPS or nodes.is_random(node):
        return node
    if node.op == "module" and isinstance(node.detail, Linear) and node.args[0].op == "concat":
        return _split_dense(node)
    ends = {arg.op for arg in node.args if arg.kind != PARAMETER}
    if ends not in ({"src"}, {"dst"}) or not node.finite:
        return node
    inner = tuple(arg if arg.kind == PARAMETER else arg.args[0] for arg in node.args)
    return nodes.onto_edges(ends.pop(), replace(node, args=inner, kind=NODE, name=None))


def _split_dense(node: Node) -> Node:
    """Rewrite `W [src(a), dst(b)]` as `src(W1 a) + dst(W2 b)`."""
    parts = node.args[0].args
    if not any(part.op in ("src", "dst") for part in parts):
        return node
    widths = [
        w if isinstance(w, Unknown) else plain_number(w) for w in (p.shape[-1] for p in parts)
    ]
    terms = [
        _onto_nodes(nodes.rowwise("linear_part", [part], node.shape, (node.detail, widths, index)))
        for index, part in enumerate(parts)
    ]
    return reduce(partial(nodes.broadcast, "add"), terms)


def _fuse(node: Node, new: dict[Node, Node], weights: set[Node]) -> Node:
    """Rewrite `reduce(dst(c) * w * src(x))` as `c * aggregate(x, w)`.

    That form needs no tensor of the shape [edges, features].
    """
    message = new[node.args[0]]
    if node.detail in ("max", "min"):
        if message.op == "src":
            return replace(node, op="aggregate", args=message.args)
        return replace(node, args=(message,))
    outside, sent, cached, others = [], [], [], []
    for old in _factors(node.args[0]):
        factor = new[old]
        if (
            old in weights
            and old.kind == EDGE
            and all(plain_number(size) == 1 for size in old.shape)
        ):
            cached.append(factor)
        elif factor.finite and (factor.kind == PARAMETER or factor.op == "dst"):
            outside.append(factor)
        elif factor.finite and factor.op == "src":
            sent.append(factor.args[0])
        else:
            others.append(factor)
    weight = _product([*cached, *others])
    if (weight is None and not sent) or (weight is not None and weight.kind != EDGE):
        return replace(node, args=(message,))
    if cached and not others and weight is not None:
        weight.name = weight.name or "weight"
    x = _product(sent)
    if x is None:
        assert weight is not None
        inner = Node("reduce", (weight,), NODE, weight.shape, node.detail)
    elif weight is None:
        inner = Node("aggregate", (x,), NODE, x.shape, node.detail)
    else:
        shape = nodes.broadcast("mul", nodes.onto_edges("src", x), weight).shape
        inner = Node("aggregate", (x, weight), NODE, shape, node.detail)
    return _product([*(f if f.kind == PARAMETER else f.args[0] for f in outside), inner]) or inner


def _factors(node: Node) -> list[Node]:
    found: list[Node] = []
    pending = [node]
    while pending:
        factor = pending.pop()
        if factor.op == "mul" and factor.kind == EDGE and len(found + pending) < _MAX_FACTORS:
            pending += factor.args[::-1]
        else:
            found.append(factor)
    return found


def _product(factors: list[Node]) -> Node | None:
    # Rows first, so that each step has the full rank.
    ordered = sorted(factors, key=lambda factor: factor.kind == PARAMETER)
    return reduce(partial(nodes.broadcast, "mul"), ordered) if factors else None
