"""The shared style of the handbook's figures, and a function that draws a small graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch import Tensor

# Okabe and Ito's colours, which stay distinct with each common kind of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#666666")


def use_style() -> None:
    """Set matplotlib's defaults. The fixed size and resolution keep stored outputs stable."""
    import matplotlib.pyplot as plt
    from cycler import cycler

    plt.get_backend()  # Jupyter's back end applies its own settings as it loads
    plt.rcParams.update(
        {
            "figure.figsize": (6.4, 3.4),
            "figure.dpi": 100,
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "font.size": 10,
            "axes.titlesize": 11,
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "#E5E5E5",
            "legend.frameon": False,
        }
    )


def draw_graph(
    edge_index: Tensor,
    num_nodes: int,
    *,
    positions: Sequence[Sequence[float]] | None = None,
    labels: Sequence[Any] | None = None,
    colors: Sequence[Any] | Tensor | None = None,
    edge_labels: Sequence[Any] | None = None,
    title: str | None = None,
    node_size: float = 700,
    ax: Axes | None = None,
) -> Axes:
    """Draw a small graph. An edge that has no reverse gets an arrow.

    Args:
        edge_index: `[2, E]`, on any device.
        num_nodes: the number of nodes. Isolated nodes are drawn too.
        positions: one `(x, y)` per node; by default a seeded layout.
        labels: the text in each node; by default its number.
        colors: for each node a matplotlib colour, or a class number, which picks from `PALETTE`.
        edge_labels: the text on each edge, in edge_index's order.
    """
    import matplotlib.pyplot as plt
    import networkx as nx

    edges = [(source, target) for source, target in edge_index.t().tolist()]
    graph = nx.DiGraph()
    graph.add_nodes_from(range(num_nodes))
    graph.add_edges_from(edges)
    if len(graph) != num_nodes:
        raise ValueError(f"expected node ids in [0, {num_nodes}), got {sorted(graph)}")
    if positions is None:
        layout: Mapping[int, Any] = nx.spring_layout(graph.to_undirected(), seed=0)
    else:
        layout = dict(enumerate(_one_each("positions", positions, num_nodes)))
    if ax is None:
        ax = plt.subplots(figsize=(4.4, 3.0))[1]

    fills = _one_each("colors", [0] * num_nodes if colors is None else colors, num_nodes)
    fills = [PALETTE[fill % len(PALETTE)] if isinstance(fill, int) else fill for fill in fills]
    nx.draw_networkx_nodes(graph, layout, ax=ax, node_size=node_size, node_color=fills)
    mutual = [edge for edge in graph.edges if graph.has_edge(*edge[::-1])]
    one_way = [edge for edge in graph.edges if not graph.has_edge(*edge[::-1])]
    line = {"ax": ax, "node_size": node_size, "edge_color": "#666666", "width": 1.3}
    nx.draw_networkx_edges(graph, layout, mutual, arrows=False, **line)
    nx.draw_networkx_edges(graph, layout, one_way, arrowsize=16, **line)
    texts = _one_each("labels", range(num_nodes) if labels is None else labels, num_nodes)
    for node, (text, fill) in enumerate(zip(texts, fills, strict=True)):
        x, y = layout[node]
        ax.text(x, y, str(text), ha="center", va="center", color=_text_color_on(fill))
    if edge_labels is not None:
        on_edges = dict(zip(edges, _one_each("edge_labels", edge_labels, len(edges)), strict=True))
        # Off centre, so that the labels of an edge and its reverse do not overlap.
        nx.draw_networkx_edge_labels(graph, layout, on_edges, 0.4, 9, ax=ax, rotate=False)
    ax.set_title(title or "")
    ax.margins(0.14)
    ax.set_axis_off()
    return ax


def _one_each(name: str, values: Any, count: int) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(values) != count:
        raise ValueError(f"expected {count} {name}, got {len(values)}")
    return values


def _text_color_on(fill: Any) -> str:
    from matplotlib.colors import to_rgb

    red, green, blue = to_rgb(fill)
    return "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 0.55 else "white"
