"""Redraws the chart in docs/benchmarks.md from that page's tables: `python -m benchmarks.chart`."""

import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

from gdl_kit.teach import PALETTE, use_style

DOCS = Path(__file__).resolve().parent.parent / "docs"


def comparisons(page: str) -> Iterator[tuple[str, str, float]]:
    """The work, peer and ratio of each comparison in the tables that start with the kit."""
    for table in re.findall(r"(?m)^\| Work \| Kit, .*\n(?:\|.*\n)+", page):
        header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        for row in rows:
            for column, title in enumerate(header):
                if title == "Ratio":
                    peer = row[header.index("Peer")] if "Peer" in header else header[column - 1]
                    yield row[0], peer, float(row[column].removesuffix("x"))


def main() -> None:
    best_peer: dict[str, tuple[str, float]] = {}
    for work, peer, ratio in comparisons((DOCS / "benchmarks.md").read_text(encoding="utf-8")):
        if "Cora" not in work and (work not in best_peer or ratio < best_peer[work][1]):
            best_peer[work] = peer, ratio
    use_style()
    figure, ax = plt.subplots(figsize=(9, 0.8 + 0.21 * len(best_peer)))
    for place, (_, ratio) in enumerate(best_peer.values()):
        ax.barh(place, ratio - 1, 0.62, left=1, color=PALETTE[0] if ratio >= 1 else PALETTE[3])
    labels = [f"{work} / {peer}" for work, (peer, _) in best_peer.items()]
    ax.set_yticks(range(len(labels)), labels, size=9)
    ax.set(xscale="log", xlim=(0.45, 32), ylim=(len(labels) - 0.4, -0.6))
    ticks = [0.5, 1, 2, 5, 10, 20]
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.axvline(1, color="black", lw=1)
    ax.set_xlabel("ratio to the best peer; the kit is ahead above 1x")
    ax.grid(axis="x")
    figure.savefig(DOCS / "images" / "benchmarks.png")


if __name__ == "__main__":
    main()
