"""The ordinary PyG model that every server of the serving benchmark runs."""

import torch
from torch import Tensor
from torch_geometric.nn import SAGEConv


class Model(torch.nn.Module):
    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.first = SAGEConv(in_features, 64)
        self.second = SAGEConv(64, out_features)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)
