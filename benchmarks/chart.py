"""Redraws the chart in docs/benchmarks.md from that page's tables: `python -m benchmarks.chart`."""

import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

from gdl_kit.teach import PALETTE, use_style

DOCS = Path(__file__).resolve().parent.parent / "docs"


def comparisons(page: str) -> Iterator[tuple[str, str, float, float]]:
    """The work, peer, worst ratio and best ratio of each comparison in the page's tables."""
    for table in re.findall(r"(?m)^\| (?:Work \| Kit, |\w+ \| Range ).*\n(?:\|.*\n)+", page):
        header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        for row in rows:
            for column, title in enumerate(header):
                if title in ("Ratio", "Range"):
                    peer = row[header.index("Peer")] if "Peer" in header else header[column - 1]
                    peer = "torch_scatter" if header[0] == "Op" else peer
                    ratios = [float(ratio) for ratio in re.findall(r"[\d.]+", row[column])]
                    yield row[0], peer.removesuffix(", ms"), min(ratios), max(ratios)


def main() -> None:
    best_peer: dict[str, tuple[str, float, float]] = {}
    for work, peer, worst, best in comparisons((DOCS / "benchmarks.md").read_text("utf-8")):
        is_one_shape = "→" in work  # a layer is shown by its range over all shapes
        if not is_one_shape and (work not in best_peer or worst < best_peer[work][1]):
            best_peer[work] = peer, worst, best
    use_style()
    figure, ax = plt.subplots(figsize=(9, 0.8 + 0.21 * len(best_peer)))
    for place, (_, worst, best) in enumerate(best_peer.values()):
        ax.barh(place, best - 1, 0.62, left=1, color=PALETTE[0], alpha=0.3)
        ax.barh(place, worst - 1, 0.62, left=1, color=PALETTE[0] if worst >= 1 else PALETTE[3])
    labels = [f"{work} / {peer}" for work, (peer, *_) in best_peer.items()]
    ax.set_yticks(range(len(labels)), labels, size=9)
    ax.set(xscale="log", xlim=(0.4, 32), ylim=(len(labels) - 0.4, -0.6))
    ticks = [0.5, 1, 2, 5, 10, 20]
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.axvline(1, color="black", lw=1)
    ax.set_xlabel("ratio to the best peer\n(solid for the worst width, pale up to the best)")
    ax.grid(axis="x")
    figure.savefig(DOCS / "images" / "benchmarks.png")


if __name__ == "__main__":
    main()
