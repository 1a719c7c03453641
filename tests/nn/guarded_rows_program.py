"""Aggregates rows that end where readable memory ends, so that a read past them is a crash."""

import ctypes
import mmap

import torch

from gdl_kit.ops import Graph

NODES, EDGES = 50, 9000
READABLE = 16 * mmap.PAGESIZE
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
