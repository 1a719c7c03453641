"""No gather is given int64 data on `hpu`, and integer results stay exact."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from gdl_kit import ops, scale
from gdl_kit.ops._scatter.safe_gather import gather_by_digits

LARGE = [2**63 - 1, -(2**63) + 1, 2**31, -(2**31) - 1, 2**53 + 1, 2**53, -1, 0]


class FailsAsGaudiDid(TorchDispatchMode):
    """Refuses, on `hpu`, the two calls that others saw fail on a card."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if name == "gather" and args[0].device.type == "hpu":
            assert args[0].dtype != torch.int64, "a gather of int64 data"
        if name.startswith("scatter") and isinstance(args[3], torch.Tensor):
            assert not torch._C._is_alias_of(args[0], args[3]), "a scatter of its own input"
        return operator(*args, **(kwargs or {}))


class NarrowKernels(TorchDispatchMode):
    """Computes in 32 bits whatever the type says, as the bridge asks its kernels to."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if "shift" in operator.overloadpacket.__name__:
            assert args[1] < 32
        assert all(-(2**31) <= arg < 2**31 for arg in args if isinstance(arg, int))
        result = operator(*args, **(kwargs or {}))
        return result.int().to(result.dtype)


@pytest.fixture(autouse=True)
def _as_on_gaudi():
    with FailsAsGaudiDid():
        yield


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=8))
def test_digits_carry_every_value(numbers):
    values = torch.tensor([*numbers, *LARGE, -(2**63)])
    backwards = torch.arange(len(values)).flip(0)
    assert gather_by_digits(values, 0, backwards).tolist() == values.tolist()[::-1]


def test_digits_carry_small_values_through_narrow_kernels():
    values, index = torch.tensor([2**31 - 1, -(2**31), -1, 0, 7]), torch.tensor([4, 3, 2, 1, 0])
    with NarrowKernels():
        result = gather_by_digits(values, 0, index)
    assert result.tolist() == values.tolist()[::-1]


def test_integer_extremes_are_exact(device):
    src = torch.tensor(LARGE, device=device)
    index = torch.tensor([0, 0, 1, 1, 3, 3, 4, 4], device=device)
    largest, at = ops.scatter_max(src, index, dim_size=5)
    assert (largest.tolist(), at.tolist()) == ([2**63 - 1, 2**31, 0, 2**53 + 1, 0], [0, 2, 8, 4, 7])
    least, at = ops.scatter_min(src, index, dim_size=5)
    assert least.tolist() == [-(2**63) + 1, -(2**31) - 1, 0, 2**53, -1]
    assert at.tolist() == [1, 3, 8, 5, 6]


def test_gathers_of_integers_are_exact(device):
    src, twice = torch.tensor(LARGE, device=device), [n for n in LARGE for _ in range(2)]
    index = torch.arange(len(twice), device=device) // 2
    assert ops.gather_coo(src, index).tolist() == twice
    assert ops.gather_csr(src, torch.arange(len(LARGE) + 1, device=device) * 2).tolist() == twice
    assert ops.Graph(torch.stack([index, index]), len(LARGE)).gather(src).tolist() == twice


def test_integer_values_of_a_sparse_tensor_are_exact(device):
    col = torch.arange(len(LARGE), device=device)
    value = torch.tensor(LARGE, device=device)
    matrix = ops.SparseTensor(row=col.flip(0), col=col, value=value)
    assert matrix.storage.value().tolist() == LARGE[::-1]
    assert matrix.t().storage.value().tolist() == LARGE


@pytest.mark.parametrize(("reduce", "winner"), [("max", 1), ("min", 0)])
def test_max_aggregation_forward_and_backward(device, reduce, winner):
    x = torch.tensor([[1.0], [5.0], [3.0]], device=device, requires_grad=True)
    graph = ops.Graph(torch.tensor([[0, 1, 2], [2, 2, 2]], device=device), 3)
    out = graph.aggregate(x, reduce)
    out.sum().backward()
    assert out.flatten().tolist() == [0, 0, x[winner].item()]
    assert x.grad.flatten().tolist() == [node == winner for node in range(3)]


@pytest.mark.parametrize("eid", [[7, 8, 9], [2**40, 2**31, 2**62 + 1]])
def test_the_device_sampler_keeps_edge_ids(device, eid):
    topology = scale.CSRTopo(torch.tensor([[1, 2, 3], [0, 0, 1]]), eid=eid)
    nodes, _, (hop,) = scale.GraphSageSampler(topology, [2], device, "GPU").sample([0, 1])
    assert nodes.dtype == hop.e_id.dtype == hop.edge_index.dtype == torch.int64
    assert hop.e_id.tolist() == [*eid, -1, -1, -1]
    assert nodes[3:6].tolist() == [1, 2, 3]


def test_integer_maxima_compile_whole(device):
    src = torch.tensor(LARGE, device=device)
    index = torch.arange(len(LARGE), device=device) // 4
    compiled = torch.compile(ops.scatter_max, backend="aot_eager", fullgraph=True)
    with _disable_current_modes():
        assert compiled(src, index, dim_size=2)[0].tolist() == [2**63 - 1, 2**53 + 1]
