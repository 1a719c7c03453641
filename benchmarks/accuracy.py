"""Kipf and Welling's GCN, built from the kit's layers, against the accuracy that they published."""

import argparse
import statistics
import sys

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

import gdl_kit
from gdl_kit.nn import GCNConv
from gdl_kit.ops import Graph

# Table 2 of https://arxiv.org/abs/1609.02907, in per cent. The recipe is its section 5.2.
PUBLISHED = {"cora-public": 81.5, "citeseer": 70.3, "pubmed": 79.0}
HIDDEN, DROPOUT, RATE, DECAY, EPOCHS, WINDOW = 16, 0.5, 0.01, 5e-4, 200, 10
TOLERANCE = 1.0  # points of accuracy; a larger difference suggests a fault in the layers


class Features:
    """Features whose rows sum to 1. To save time, dropout is drawn only for non-zero entries."""

    def __init__(self, x: Tensor, device: torch.device) -> None:
        total = x.sum(dim=1, keepdim=True)
        x = x / torch.where(total == 0, 1, total)
        where = x.flatten().nonzero().flatten()
        self.whole = x.to(device)
        self._where, self._values = where.to(device), x.flatten()[where].to(device)
        self._dropped = torch.zeros_like(self.whole)

    def dropped(self) -> Tensor:
        self._dropped.view(-1).scatter_(0, self._where, F.dropout(self._values, DROPOUT))
        return self._dropped


class GCN(torch.nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first = GCNConv(inputs, HIDDEN, bias=False)
        self.second = GCNConv(HIDDEN, classes, bias=False)

    def forward(self, features: Features, graph: Graph) -> Tensor:
        x = features.dropped() if self.training else features.whole
        hidden = F.dropout(self.first(x, graph).relu(), DROPOUT, self.training)
        return self.second(hidden, graph)


def accuracy_of_one_run(data: Data, features: Features, graph: Graph) -> float:
    """Stops once the validation loss exceeds its recent mean, and tests that last model."""
    model = GCN(data.num_features, data.num_classes).to(graph.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE)
    train, validation = (
        torch.where(mask, data.y, -100).to(graph.device)  # cross_entropy ignores -100
        for mask in (data.train_mask, data.val_mask)
    )

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels) + DECAY / 2 * model.first.lin.weight.square().sum()

    history: list[float] = []
    for epoch in range(EPOCHS):
        optimizer.zero_grad()
        loss(model.train()(features, graph), train).backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()(features, graph)
            history.append(loss(logits, validation).item())
        if epoch > WINDOW and history[-1] > statistics.mean(history[-WINDOW - 1 : -1]):
            break
    correct = logits.cpu().argmax(dim=1) == data.y
    return 100 * correct[data.test_mask].float().mean().item()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("a spread needs at least 2 seeds")
    device = gdl_kit.setup(options.device)
    print(f"\nTest accuracy in per cent, seeds 0 to {options.seeds - 1}\n")
    print("| Data | Kit, mean | Standard deviation | Range | Published |")
    print("|---|--:|--:|--:|--:|", flush=True)
    failed = False
    for name, published in PUBLISHED.items():
        try:
            data = gdl_kit.datasets.load(name)
        except gdl_kit.datasets.DatasetError as error:
            reason = str(error).splitlines()[0]
            print(f"{name} was not run: {reason}", file=sys.stderr)
            failed = True
            continue
        features = Features(data.x, device)
        graph = Graph(data.edge_index, data.num_nodes).to(device)
        scores = []
        for seed in range(options.seeds):
            gdl_kit.device.seed(seed)
            scores.append(accuracy_of_one_run(data, features, graph))
        mean = statistics.mean(scores)
        print(
            f"| {name} | {mean:.1f} | {statistics.stdev(scores):.1f} "
            f"| {min(scores):.1f} to {max(scores):.1f} | {published} |",
            flush=True,
        )
        if abs(mean - published) > TOLERANCE:
            print(f"{name} does not reproduce the published accuracy", file=sys.stderr)
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
