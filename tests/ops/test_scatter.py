"""Values and gradients of the scatter and segment ops, against hand-worked cases and loops."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from gdl_kit import ops
from gdl_kit.ops._scatter import reductions
from tests.ops import oracle

pytestmark = pytest.mark.usefixtures("both_paths")

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.fixture
def tensor(device):
    return partial(torch.tensor, device=device)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        ("sum", [6, 0, 8, 0]),
        ("add", [6, 0, 8, 0]),
        ("mean", [3, 0, 4, 0]),
        ("mul", [5, 1, 12, 1]),
        ("min", [1, 0, 2, 0]),
        ("max", [5, 0, 6, 0]),
    ],
)
def test_by_hand(reduce, expected, dtype, tensor):
    src, index = tensor([1, 6, 5, 2], dtype=dtype), tensor([0, 2, 0, 2])
    assert_close(ops.scatter(src, index, dim_size=4, reduce=reduce), tensor(expected, dtype=dtype))


def test_dim_is_obeyed_and_defaults_to_the_last(tensor):
    value, position = ops.scatter_max(tensor([[1, 5], [7, 3]]), tensor([1, 0]), dim=1)
    assert (value.tolist(), position.tolist()) == ([[5, 1], [3, 7]], [[1, 0], [1, 0]])
    assert ops.scatter(tensor([[1, 2], [3, 4]]), tensor([0, 0])).tolist() == [[3], [7]]


@st.composite
def problems(draw):
    """src (perhaps transposed or empty), an index in any accepted form, that index in full."""
    shape = draw(st.lists(st.integers(0, 4), min_size=1, max_size=3))
    dim, size = draw(st.integers(-len(shape), len(shape) - 1)), draw(st.integers(1, 4))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10**6)))
    src = torch.randint(-3, 3, shape, generator=generator).double()
    if draw(st.booleans()):
        src = src.transpose(0, -1).contiguous().transpose(0, -1)
    form = draw(st.sampled_from(["vector", "full", "broadcast"]))
    keep = [form == "full" or (form == "broadcast" and draw(st.booleans())) for _ in shape]
    keep[dim] = True
    compact = [n if kept else 1 for n, kept in zip(shape, keep, strict=True)]
    index = torch.randint(size, compact, generator=generator)
    return src, index.flatten() if form == "vector" else index, index.expand(shape), dim, size


@pytest.mark.parametrize("name", oracle.REDUCE)
@given(problem=problems())
def test_scatter_equals_the_loop(name, problem, device):
    src, index, full_index, dim, size = problem
    got = getattr(ops, f"scatter_{name}")(src.to(device), index.to(device), dim, dim_size=size)
    value, position = oracle.reduce(name, src, full_index, dim, size)
    if name == "mul" and src.numel() == 0:
        value.zero_()
    assert_close(first(got).cpu(), value, rtol=1e-5, atol=1e-5)
    if name in ("min", "max"):
        assert_close(got[1].cpu(), position)


@given(problem=problems())
def test_softmax_equals_the_loop(problem, device):
    src, index, full_index, dim, size = problem
    expected = oracle.log_softmax(src, full_index, dim, size)
    src, index = src.to(device), index.to(device)
    assert_close(ops.scatter_log_softmax(src, index, dim).cpu(), expected)
    assert_close(ops.scatter_softmax(src, index, dim, size).cpu(), expected.exp())


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
@given(counts=st.lists(st.integers(0, 3), min_size=1, max_size=5), seed=st.integers(0, 99))
def test_order_and_index_form_do_not_matter(name, counts, seed, device):
    generator = torch.Generator().manual_seed(seed)
    index = torch.repeat_interleave(torch.tensor(counts))
    src = torch.randn(len(index), 2, generator=generator)
    order = torch.randperm(len(index), generator=generator)
    indptr = torch.tensor([0, *counts]).cumsum(0).to(device)
    expected = ops.scatter(src[order], index[order], 0, None, len(counts), name).to(device)
    src, index = src.to(device), index.to(device)
    assert_close(ops.segment_coo(src, index, None, len(counts), name), expected)
    assert_close(ops.segment_csr(src, indptr, None, name), expected)
    assert_close(ops.gather_csr(expected, indptr), ops.gather_coo(expected, index))
    assert_close(ops.gather_coo(expected, index).cpu(), expected.cpu()[index.cpu()])


DIFFERENTIABLE = [n for n in ops.__all__ if n.startswith(("scatter_", "segment_", "gather_"))]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck_twice(name):
    torch.manual_seed(0)
    src = torch.randn(4 if "gather" in name else 6, 2, dtype=torch.float64, requires_grad=True)
    index = torch.tensor([0, 2, 2, 5, 6] if "csr" in name else [0, 0, 2, 2, 2, 3])
    options = {"dim": 0} if name.startswith("scatter") else {}

    def function(values):
        return first(getattr(ops, name)(values, index, **options))

    assert torch.autograd.gradcheck(function, src)
    assert torch.autograd.gradgradcheck(function, src)


@pytest.mark.parametrize("name", ["sum", "mean", "mul", "min", "max", "std", "logsumexp"])
def test_out_is_returned_and_gets_gradients_too(name):
    torch.manual_seed(0)
    src = torch.randn(5, dtype=torch.float64, requires_grad=True)
    start = torch.rand(4, dtype=torch.float64, requires_grad=True)

    def function(values, initial):
        out = initial.clone()
        result = getattr(ops, f"scatter_{name}")(values, torch.tensor([0, 0, 2, 2, 3]), out=out)
        assert first(result) is out
        return out

    assert torch.autograd.gradcheck(function, (src, start))


def test_out_may_be_a_strided_view(tensor):
    table = tensor([[9.0, 0.0], [9.0, 5.0]])
    _, position = ops.scatter_max(tensor([1.0, 5.0]), tensor([0, 1]), out=table[:, 1])
    assert table.tolist() == [[9, 1], [9, 5]]
    assert position.tolist() == [0, 2]  # out wins a tie


@pytest.mark.parametrize(
    ("name", "values", "gradient"),
    [
        ("max", [2.0, 2.0], [1, 0]),
        ("min", [2.0, 2.0], [1, 0]),
        ("max", [-1.0, 0.0], [0, 1]),
        ("max", [math.nan, 1.0], [0, 1]),
        ("mul", [0.0, 3.0], [3, 0]),
        ("std", [2.0, 2.0], [0, 0]),
        ("logsumexp", [-math.inf, 1.0], [0, 1]),
        ("logsumexp", [-math.inf, -math.inf], [0, 0]),
    ],
)
def test_gradient_at_awkward_points(name, values, gradient, tensor):
    src = tensor(values, requires_grad=True)
    first(getattr(ops, f"scatter_{name}")(src, tensor([1, 1]), dim_size=3)).sum().backward()
    assert src.grad.tolist() == gradient


def test_integer_means_round_as_each_original_does(tensor):
    src, index = tensor([1, 2, -1, -2]), tensor([0, 0, 1, 1])
    assert ops.scatter_mean(src, index).tolist() == [1, -2]
    assert ops.segment_mean_coo(src, index).tolist() == [1, -1]
    assert ops.scatter_mean(tensor([200, 200], dtype=torch.uint8), index[:2]).tolist() == [200]


def test_a_types_limit_is_a_value_like_any_other(tensor):
    value, position = ops.scatter_min(tensor([255], dtype=torch.uint8), tensor([0]))
    assert (value.tolist(), position.tolist()) == ([255], [0])
    big = 2**62 + 1
    assert ops.scatter_max(tensor([big - 1, big]), tensor([0, 0]))[1].tolist() == [1]


def test_logsumexp_keeps_out_for_an_empty_group(tensor):
    out = ops.scatter_logsumexp(tensor([0.0]), tensor([0]), out=tensor([0.0, -10.0]))
    assert_close(out, tensor([math.log(2), -10.0]))


def test_bfloat16_counts_past_256_forward_and_backward(device):
    ones = torch.ones(1024, dtype=torch.bfloat16, device=device)
    index = torch.zeros(1024, dtype=torch.int64, device=device)
    assert ops.scatter_sum(ones, index).item() == 1024
    assert ops.scatter_mean(ones * 3, index).item() == 3
    one = ones[:1].clone().requires_grad_()
    ops.gather_coo(one, index).sum().backward()
    assert one.grad.item() == 1024


def test_position_is_exact_past_float32s_integers(device):
    length = 2**24 + 4
    src, index = torch.zeros(length), torch.zeros(length, dtype=torch.int64)
    src[[2**24 + 1, 2**24 + 3]] = 1
    index[[5, 2**24 + 2]] = 1
    _, position = ops.scatter_max(src.to(device), index.to(device), dim_size=3)
    assert position.tolist() == [2**24 + 1, 5, length]


@given(problem=problems())
def test_two_digit_positions_equal_the_loop(problem):
    src, index, full_index, dim, size = problem
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reductions, "_EXACT", 2)
        _, position = ops.scatter_max(src, index, dim, dim_size=size)
    assert_close(position, oracle.reduce("max", src, full_index, dim, size)[1])


def test_gather_csr_leaves_out_alone_outside_the_ranges(tensor):
    out = ops.gather_csr(tensor([1, 2]), tensor([1, 2, 3]), out=tensor([9, 9, 9, 9]))
    assert out.tolist() == [9, 1, 2, 9]


@pytest.mark.parametrize("size", [np.int64(3), torch.tensor(3)], ids=["numpy", "tensor"])
def test_dim_size_as_people_pass_it(size, tensor):
    assert ops.scatter(tensor([1.0]), tensor([1]), dim_size=size).tolist() == [0, 1, 0]


def test_broadcast():
    assert ops.broadcast(torch.tensor([4, 5]), torch.ones(2, 3), 0).tolist() == [[4] * 3, [5] * 3]
