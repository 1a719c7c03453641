"""Model files in the styles that people write, as text."""

HEAD = """
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import BatchNorm, global_add_pool, global_mean_pool
from torch_geometric.nn.conv import *
"""

NODES = """
class Net(nn.Module):
    def __init__(self, in_channels, out_channels, hidden_channels=4):
        super().__init__()
        self.first, self.norm = GATv2Conv(in_channels, hidden_channels, heads=2), BatchNorm(8)
        self.last = TransformerConv(8, out_channels)

    def forward(self, x, edge_index):
        x = F.dropout(self.norm(self.first(x, edge_index)).relu(), 0.5, self.training)
        return self.last(x, edge_index)
"""

LAZY = """
class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.conv = SAGEConv(-1, num_classes)

    def forward(self, data):
        data.x = self.conv(data.x, data.edge_index)
        return data.x, "an embedding"
"""

MOLECULES = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GINConv(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU()))

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)

class Net(nn.Module):
    def __init__(self, num_node_features, num_classes, edge_dim):
        super().__init__()
        self.first, self.block = GATConv(num_node_features, 8, edge_dim=edge_dim), Block()
        self.head = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, num_classes))

    def forward(self, x, edge_index, edge_attr, batch, num_graphs):
        x = self.block(self.first(x, edge_index, edge_attr), edge_index)
        return self.head(global_mean_pool(x, batch, num_graphs)).squeeze(-1)
"""

TRANSFORMER = """
class Model(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.embed, self.conv, self.head = nn.Linear(a, 8), GPSConv(8, None), nn.Linear(8, 1)

    def forward(self, batch):
        x = self.conv(self.embed(batch.x), batch.edge_index, batch.batch)
        return self.head(global_add_pool(x, batch.batch))
"""

ATOMS = """
def Model(in_features, out_features):
    return Atoms(out_features)

class Atoms(nn.Module):
    def __init__(self, targets):
        super().__init__()
        self.embed = nn.Embedding(100, targets)

    def forward(self, z, batch):
        return global_add_pool(self.embed(z), batch)
"""

# Its mean over all the rows takes in any padding.
MIXES_ROWS = """
class Net(nn.Module):
    def __init__(self, in_dim, out_dim):
        super().__init__()
        self.conv = GraphConv(in_dim, out_dim)

    def forward(self, x, edge_index, batch):
        return global_add_pool(self.conv(x - x.mean(0), edge_index), batch)
"""


def write(folder, text, name="net.py"):
    (folder / name).write_text(HEAD + text)
    return folder / name
