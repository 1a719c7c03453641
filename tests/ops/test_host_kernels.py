"""What the host kernels promise beyond equal results on small input."""

import math
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from gdl_kit import ops
from gdl_kit.ops._host import sorted_rows
from gdl_kit.ops._host import threads as _threads

NAMES = ["sum", "mean", "mul", "max", "min", "std", "softmax", "log_softmax", "logsumexp"]


def problem(seed=0, edges=20_000):
    generator = torch.Generator().manual_seed(seed)
    index = torch.randint(4000, [edges], generator=generator)
    return torch.randn(edges, 67, generator=generator), index


def total(seed):
    return ops.scatter_sum(*problem(seed), dim=0, dim_size=4001)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", NAMES)
def test_equal_to_the_portable_path_with_nan_and_infinity(name, monkeypatch, threads):
    threads(3)
    src, index = problem(edges=30_000)
    src[:, 1] *= 60  # exp over its whole range
    for column, odd in enumerate([math.nan, math.inf, -math.inf], 2):
        src[::3, column] = odd

    def results():
        leaf = src.clone().requires_grad_()
        result = getattr(ops, f"scatter_{name}")(leaf, index, dim=0, dim_size=4001)
        value, *position = result if isinstance(result, tuple) else [result]
        upstream = torch.rand(value.shape, generator=torch.Generator().manual_seed(1))
        return value, *position, *torch.autograd.grad(value, leaf, upstream)

    on_host = results()
    monkeypatch.setattr(sorted_rows, "MIN_ELEMENTS", math.inf)
    assert_close(on_host, results(), equal_nan=True, rtol=1e-4, atol=1e-5)


def test_torchs_thread_count_is_respected_and_changes_no_bit(threads, monkeypatch):
    used, results = [], []

    def counting(kernel, bounds, *args):
        used.append(len(bounds) - 1)
        _threads.over_ranges(kernel, bounds, *args)

    monkeypatch.setattr(sorted_rows, "over_ranges", counting)
    for count in (1, 2):
        threads(count)
        results.append(total(0))
    assert used == [1, 2]
    assert torch.equal(*results)


def test_calls_from_several_threads(threads):
    threads(2)
    expected, together = [total(seed) for seed in range(4)], threading.Barrier(4)

    def call(seed):
        together.wait()
        return total(seed)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(call, range(4))), expected)


def test_a_forked_worker_after_the_parent_has_used_its_threads(threads):
    threads(2)
    src, index = problem()

    def in_worker(_):
        sorted_rows.torch.get_num_threads = lambda: (
            2
        )  # a worker has one, and torch's own would hang
        return ops.scatter_sum(src, index, dim=0, dim_size=4001)

    expected = total(0)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    assert_close(next(iter(DataLoader([0], collate_fn=in_worker, **options))), expected)


def test_only_the_first_process_compiles():
    total(0)
    program = (
        "from tests.ops.test_host_kernels import total; total(0); "
        "from gdl_kit.ops._host.kernels.products import _add as add; "
        "print(len(add.stats.cache_hits), len(add.stats.cache_misses))"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=root) == "1 0\n"


def test_an_index_overwritten_before_backward_is_noticed():
    src, index = problem()
    result = ops.scatter_sum(src.requires_grad_(), index, dim=0)
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_function_transforms_take_the_portable_path():
    src, index = problem()
    gradient = torch.func.grad(lambda values: ops.scatter_sum(values, index, dim=0).sum())(src)
    assert_close(gradient, torch.ones_like(src))
