"""Ordinary PyG models, as people write them."""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data


class Stack(nn.Module):
    def __init__(self, *layers, between=None):
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.between = between or nn.Identity()

    def forward(self, x, edge_index):
        x = self.between(self.layers[0](x, edge_index))
        for layer in self.layers[1:]:
            x = layer(x=x.relu(), edge_index=edge_index)
        return x


class Weighted(Stack):
    def forward(self, x, edge_index, edge_weight=None):
        return self.layers[1](self.layers[0](x, edge_index, edge_weight), edge_index, edge_weight)


class SkipsOnData(Stack):
    def forward(self, data):
        x = data.x
        for layer in self.layers:
            x = x + layer(x, data.edge_index, edge_attr=data.edge_attr).tanh()
        return x


class ByHand(nn.Linear):
    def forward(self, x, edge_index):
        source, target = edge_index
        degree = torch.bincount(source, minlength=len(x))
        return super().forward(x.index_add(0, target, (x / degree[:, None].clamp(min=1))[source]))


class Positions(Stack):
    """It has an embedding for each node."""

    def __init__(self, nodes, by_length):
        super().__init__(pyg.SAGEConv(8, 3))
        self.table, self.by_length = nn.Parameter(torch.randn(nodes, 8)), by_length

    def forward(self, x, edge_index):
        table = self.table[: len(x)] if self.by_length else self.table
        return super().forward(x + table, edge_index)


class AlwaysDrops(nn.Module):
    def forward(self, x):
        return F.dropout(x)


class Molecules(nn.Module):
    def __init__(self, norm=None):
        super().__init__()
        self.atoms = nn.Embedding(5, 8)
        self.conv, self.last = pyg.GINEConv(nn.Linear(8, 8), edge_dim=2), pyg.GCNConv(8, 3)
        self.norm = norm or nn.BatchNorm1d(8)

    def forward(self, x, edge_index, edge_attr, batch):
        x = self.norm(self.conv(self.atoms(x[:, 0]), edge_index, edge_attr))
        return pyg.global_mean_pool(self.last(x, edge_index), batch)


def molecules(count):
    generator = torch.Generator().manual_seed(0)
    return [
        Data(
            x=torch.randint(5, (nodes, 1), generator=generator),
            edge_index=torch.randint(nodes, (2, 2 * nodes - 2), generator=generator),
            edge_attr=torch.randn(2 * nodes - 2, 2, generator=generator),
            pos=torch.randn(nodes, 3, generator=generator),
            y=torch.tensor([nodes % 3]),
        )
        for nodes in (1 + index * 7 % 23 for index in range(count))
    ]
