"""What the audit's tests share. They run on the CPU, and again in a child that has an `hpu`."""

import inspect
import os
import sys

import torch
from torch_geometric.nn import GCNConv

from gdl_kit.device import is_emulated
from gdl_kit.gaudi import audit

HAS_CARD = hasattr(torch, "hpu") and torch.hpu.is_available()
DEVICE = "hpu" if HAS_CARD else "cpu"
# Intel's own hpu_backend fuses operators, which hides most of them from an audit.
BACKEND = "hpu_backend" if is_emulated("hpu") else "aot_eager"


def marked(mark="here", within=None):
    """The location of the line that ends in `# mark`, in the calling function."""
    code = within.__code__ if within else sys._getframe(1).f_code
    lines, first = inspect.getsourcelines(code)
    (offset,) = [at for at, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}")]
    return f"{os.path.relpath(code.co_filename)}:{first + offset}"


def places(report, id):
    return {finding.location: finding.count for finding in report.findings if finding.id == id}


def ids(report, *severities):
    return {one.id for one in report.findings if not severities or one.severity in severities}


def graph(nodes, features=4):
    generator = torch.Generator().manual_seed(nodes)
    edge_index = torch.randint(nodes, (2, 3 * nodes), generator=generator)
    return torch.randn(nodes, features, generator=generator).to(DEVICE), edge_index.to(DEVICE)


class GCN(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.conv = GCNConv(4, 3, **options)

    def forward(self, x, edge_index):
        x = x.relu()
        return self.conv(x, edge_index)  # conv


def train(model, sizes):
    """One step on a graph of each size; returns the report."""
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters())
    batches = [graph(size) for size in sizes]
    with audit() as report:
        for batch in batches:
            optimizer.zero_grad()
            model(*batch).square().mean().backward()  # step
            optimizer.step()
    return report
