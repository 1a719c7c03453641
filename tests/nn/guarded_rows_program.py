"""Aggregates rows that end where readable memory ends, so that a read past them is a crash."""

import ctypes
import mmap
import sys

import torch

from gdl_kit.ops import Graph, scatter_softmax
from gdl_kit.ops._host.kernels import machine

if sys.argv[1] == "masked":  # the code for AVX-512, which LLVM can compile for any processor
    machine.has_fast_masks = lambda context: True

NODES, EDGES = 50, 24_000
READABLE = 2**22
NO_ACCESS = 0

memory = mmap.mmap(-1, READABLE + mmap.PAGESIZE)
readable = torch.frombuffer(memory, dtype=torch.float32, count=READABLE // 4)
guard = ctypes.c_void_p(readable.data_ptr() + READABLE)
assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, NO_ACCESS) == 0

torch.manual_seed(0)
index = torch.randint(NODES, (2, EDGES))
for heads, width in [(1, 9), (1, 21), (1, 40), (3, 17), (1, 65)]:
    x = readable[-NODES * heads * width :].view(NODES, heads, width).normal_()
    weight = torch.randn(EDGES, heads, requires_grad=True)
    expected = torch.zeros_like(x).index_add(0, index[1], x[index[0]] * weight[..., None])
    result = Graph(index, NODES).aggregate(x, "sum", weight)
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-3)
    gradients = [torch.autograd.grad(y.sum(), weight) for y in (result, expected)]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-3)

for width in [3, 7, 12, 21]:
    scores = readable[-EDGES * width :].view(EDGES, width).normal_()
    mass = torch.zeros(NODES, width).index_add(0, index[1], scores.exp())
    result = scatter_softmax(scores, index[1], dim=0, dim_size=NODES)
    torch.testing.assert_close(result, scores.exp() / mass[index[1]], rtol=1e-4, atol=0)
