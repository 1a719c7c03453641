"""The folds and maps of the composite ops, at the widths where they change their way of working."""

import math

import pytest
import torch
from torch.testing import assert_close

from gdl_kit import ops
from gdl_kit.ops._host import sorted_rows
from gdl_kit.ops._scatter import passes
from gdl_kit.ops._scatter.groups import group_by_index

NAMES = ["softmax", "log_softmax", "logsumexp", "std", "mul", "max"]
ROWS, GROUPS = 1501, 90


@pytest.fixture(autouse=True)
def _kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(sorted_rows, "MIN_ELEMENTS", 0)
    monkeypatch.setattr(sorted_rows, "_ELEMENTS_PER_THREAD", 100)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def problem(*width):
    """Group 0 is empty and group 1 has one row. Zeros, NaN and infinities are spread about."""
    torch.manual_seed(0)
    index = torch.randint(2, GROUPS, [ROWS])
    index[700] = 1
    src = torch.randn(ROWS, *width)
    for odd, share in [(0, 0.05), (math.nan, 0.005), (math.inf, 0.005), (-math.inf, 0.005)]:
        src[torch.rand_like(src) < share] = odd
    return src, index


def apply(name, src, index, dim=0):
    result = getattr(ops, f"scatter_{name}")(src, index, dim=dim, dim_size=GROUPS)
    return result[0] if name == "max" else result


def value_and_gradient(name, src, index, dim=0):
    leaf = src.detach().requires_grad_()
    value = apply(name, leaf, index, dim)
    upstream = torch.rand(value.shape, generator=torch.Generator().manual_seed(1))
    return value, torch.autograd.grad(value, leaf, upstream)[0]


def check_against_portable(name, src, index, monkeypatch, dim=0):
    assert group_by_index(src, index, dim, None, GROUPS).fusable(src)
    on_host = value_and_gradient(name, src, index, dim)
    monkeypatch.setattr(sorted_rows, "MIN_ELEMENTS", math.inf)
    expected = value_and_gradient(name, src, index, dim)
    tolerance = 1e-30 if name == "mul" else 1e-5  # products are small
    assert_close(on_host, expected, equal_nan=True, rtol=1e-4, atol=tolerance)


@pytest.mark.parametrize(
    "width", [(), (1,), (2,), (3,), (4,), (5,), (8,), (3, 3), (16,), (17,), (259,)], ids=str
)
@pytest.mark.parametrize("name", NAMES)
def test_equal_to_the_portable_path(name, width, monkeypatch):
    check_against_portable(name, *problem(*width), monkeypatch)


@pytest.mark.parametrize("name", NAMES)
def test_strided_input_along_a_later_dim(name, monkeypatch):
    src, index = problem(14)
    check_against_portable(name, src[None, :, ::2], index.repeat(2, 1).T[:, 0], monkeypatch, dim=1)


@pytest.mark.parametrize("width", [3, 19])
@pytest.mark.parametrize("name", NAMES)
def test_the_thread_count_changes_no_bit(name, width):
    results = []
    for count in (1, 3):
        torch.set_num_threads(count)
        results.append(value_and_gradient(name, *problem(width)))
    assert_close(*results, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["log_softmax", "logsumexp", "std", "mul", "max"])
def test_the_result_may_be_changed_in_place(name):
    src, index = problem(5)
    src.requires_grad_()
    (expected,) = torch.autograd.grad((apply(name, src, index) * 2).sum(), src)
    (got,) = torch.autograd.grad(apply(name, src, index).mul_(2).sum(), src)
    assert_close(got, expected, equal_nan=True)


def test_a_group_without_spread_stops_an_infinite_gradient():
    src = torch.tensor([3.0, 3.0, 1.0, 2.0], requires_grad=True)
    ops.scatter_std(src, torch.tensor([0, 0, 1, 1])).log().sum().backward()
    assert_close(src.grad, torch.tensor([0.0, 0.0, -1.0, 1.0]))


@pytest.mark.parametrize("bad", [-1, GROUPS])
@pytest.mark.parametrize("width", [1, 3, passes.SORTED_WIDTH])
def test_an_index_spoilt_behind_autograds_back_is_refused(width, bad):
    src, index = problem(width)
    result = apply("logsumexp", src.requires_grad_(), index)
    index.numpy()[-1] = bad
    with pytest.raises(IndexError, match=rf"\[0, {GROUPS}\), got {bad}"):
        result.sum().backward()


def test_a_kernel_that_is_built_again_comes_from_the_disk_cache():
    from gdl_kit.ops._host.kernels import formulas

    src, index = problem(3)
    expected = apply("softmax", src, index)
    formulas.compile_map.cache_clear()
    assert_close(apply("softmax", src, index), expected, equal_nan=True)
    stats = formulas.compile_map(formulas.softmax).stats
    assert (len(stats.cache_hits), len(stats.cache_misses)) == (1, 0)
