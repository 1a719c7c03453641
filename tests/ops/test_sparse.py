"""What the recording cannot show: gradients that torch_sparse lacks, limits, files, bad input."""

import copy
import pickle
from pathlib import Path

import pytest
import torch

from gdl_kit import ops
from gdl_kit.ops import SparseTensor
from gdl_kit.ops._sparse import product as _product

T = torch.tensor
SAMPLE = Path(__file__).parent / "recorded" / "sparse_tensor_v1.pt"
DENSE = [[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0], [2.0, 0.0, 0.0, 3.0]]
INDEX = T([[3, 0, 1, 0, 3, 1, 0], [1, 2, 1, 2, 0, 3, 0]])


def small(device="cpu"):
    return SparseTensor.from_dense(T(DENSE)).to(device)


@pytest.mark.parametrize(
    "use",
    [
        lambda a, x: (a @ a.t()).to_dense(),
        lambda a, x: a.matmul(x, "max"),
        lambda a, x: a.matmul(x, "mean"),
        lambda a, x: a @ x[:, 0],
        lambda a, x: a.to_symmetric("mean").set_diag(x[:, 1]).to_dense(),
        lambda a, x: (a.coalesce() * a.t().coalesce() + a).sum(0),
        lambda a, x: (a * x[:, :1])[[3, 0, 0], 1:].to_dense(),
    ],
)
def test_gradcheck(use):
    torch.manual_seed(0)
    value, x = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(7,), (4, 2)])
    assert torch.autograd.gradcheck(
        lambda value, x: use(SparseTensor.from_edge_index(INDEX, value), x), (value, x)
    )


@pytest.mark.parametrize("block", [1, 50, 2**22])
def test_sparse_product_in_blocks(block, device, monkeypatch):
    monkeypatch.setattr(_product, "_PRODUCTS", block)
    torch.manual_seed(0)
    a, b = torch.randn(9, 12).relu(), torch.randn(12, 7).relu()
    a[3] = 0
    product = SparseTensor.from_dense(a.to(device)) @ SparseTensor.from_dense(b.to(device))
    assert product.is_coalesced()
    torch.testing.assert_close(product.to_dense().cpu(), a @ b)


@pytest.mark.parametrize("size", [100_000, 2**31, 2**40])
def test_keys_past_32_and_64_bits(size, device):
    last = size - 1
    index = T([[last, 0, last, last], [last, last, 0, last]]).to(device)
    index, value = ops.coalesce(index, T([1.0, 2.0, 4.0, 8.0]).to(device), size, size)
    assert index.tolist() == [[0, last, last], [last, 0, last]]
    assert value.tolist() == [2, 4, 9]


def test_bfloat16_is_summed_wide_in_both_directions(device):
    zeros = torch.zeros(1000, dtype=torch.int64, device=device)
    x = torch.ones(1, 1, dtype=torch.bfloat16, device=device, requires_grad=True)
    out = SparseTensor(row=zeros, col=zeros) @ x
    out.sum().backward()
    assert (out.dtype, out.item(), x.grad.item()) == (torch.bfloat16, 1000, 1000)


def test_every_part_moves_to_the_device(device):
    adj = small().fill_cache_().to(device=device.type)
    assert {part.device.type for part in (*adj.coo(), *adj.csr(), *adj.csc())} == {device.type}
    assert adj.to(device) is adj
    assert adj.is_cuda() == (device.type != "cpu")
    assert adj.cpu() == small()


def test_first_use_in_inference_mode_does_not_spoil_training(device):
    adj, x = small(device).set_value(None), torch.ones(4, 1, device=device, requires_grad=True)
    with torch.inference_mode():
        adj.fill_value(1.0).set_diag() @ x
    (adj.fill_value(1.0).requires_grad_().set_diag() @ x).sum().backward()
    assert x.grad.flatten().tolist() == [2, 2, 1, 1]


def test_compiled_product():
    adj, x = small(), torch.randn(4, 2)
    compiled = torch.compile(lambda adj, x: adj.set_diag().t().t() @ x, backend="aot_eager")
    torch.testing.assert_close(compiled(adj, x), adj.set_diag().to_dense() @ x)


def test_later_changes_to_the_indices_do_not_reach_the_matrix():
    index = T([[0, 1], [1, 0]])
    adj = SparseTensor.from_edge_index(index)
    index.share_memory_().fill_(99)
    assert adj.to_dense().tolist() == [[0, 1], [1, 0]]


def test_a_false_is_sorted_does_no_harm(device):
    adj = SparseTensor.from_edge_index(INDEX.to(device), is_sorted=True)
    assert adj.storage.row().tolist() == sorted(INDEX[0].tolist())


def test_column_order_of_entries(device):
    adj = SparseTensor.from_dense(T([[0.0, 1.0, 2.0], [3.0, 0.0, 0.0]]).to(device))
    assert adj.index_select_nnz(T([0]), "csc").storage.value().tolist() == [3]
    added = adj.add_nnz(T([10.0, 20.0, 30.0]).to(device), "csc")
    assert added.storage.value().tolist() == [21, 32, 13]


@pytest.mark.parametrize("item", [slice(1, 99), slice(None, None, 2), slice(2, 1), []])
def test_slices_follow_python(item, device):
    assert small(device)[item].to_dense().tolist() == T(DENSE)[item].tolist()
    assert small(device)[:, item].to_dense().tolist() == T(DENSE)[:, item].tolist()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_copies_are_equal_and_separate(duplicate, device):
    adj = small(device)
    twin = duplicate(adj)
    assert twin == adj and twin.device() == adj.device()
    twin.storage.value().zero_()
    assert adj.to_dense().tolist() == DENSE


@pytest.mark.skipif(torch.__version__ < "2.5", reason="weights_only cannot build classes yet")
@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load_weights_only(zipped, device, tmp_path):
    torch.save(small(device), tmp_path / "adj.pt", _use_new_zipfile_serialization=zipped)
    assert torch.load(tmp_path / "adj.pt", map_location="cpu", weights_only=True) == small()


def test_format_1_stays_readable():
    assert torch.load(SAMPLE).to_dense().tolist() == DENSE


def test_damaged_or_newer_files_are_refused():
    storage = ops.SparseStorage.__new__(ops.SparseStorage)
    state = small().storage.__getstate__()
    with pytest.raises(ValueError, match="upgrade gdl_kit"):
        storage.__setstate__(state | {"version": 2})
    storage.__setstate__(state | {"col": T([1, 0, 9])})
    with pytest.raises(IndexError, match="col is out of range"):
        storage.col()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: SparseTensor(T([0]), T([0])), ValueError, "by keyword"),
        (lambda a: SparseTensor(row=T([-1]), col=T([0])), IndexError, "row is out of range"),
        (lambda a: SparseTensor(row=T([0]), col=T([0.0])), TypeError, "col of type torch.int64"),
        (lambda a: SparseTensor(row=T([0, 1]), col=T([0])), ValueError, "one length"),
        (lambda a: SparseTensor(rowptr=T([0, 2, 1]), col=T([0])), ValueError, "never to decrease"),
        (lambda a: SparseTensor(rowptr=T([0, 2]), col=T([0])), ValueError, "from 0 to 1"),
        (lambda a: a.from_edge_index(INDEX, None, (4, 3), True, True), IndexError, r"\[0, 3\)"),
        (lambda a: a.from_edge_index(INDEX.t()), ValueError, r"shape \[2, nnz\]"),
        (lambda a: a.from_edge_index(INDEX, torch.ones(3)), ValueError, "one for each entry"),
        (lambda a: a.set_value(torch.ones(3), "row"), ValueError, "layout"),
        (lambda a: a.set_diag(torch.ones(5)), ValueError, r"shape \[3\]"),
        (lambda a: a @ torch.ones(3, 2), ValueError, r"\[\.\.\., 4, F\]"),
        (lambda a: a @ torch.ones(4, 2, device="meta"), ValueError, "same device"),
        (lambda a: a @ a, ValueError, "cannot multiply"),
        (lambda a: a.matmul(torch.ones(4, 2), "prod"), ValueError, "reduce"),
        (lambda a: a.matmul(a.t(), "max"), NotImplementedError, "only sums"),
        (lambda a: a * torch.ones(3), ValueError, "Size mismatch"),
        (lambda a: a + 1, TypeError, "got int"),
        (lambda a: a[3], IndexError, "out of range"),
        (lambda a: a[T([0, -1])], IndexError, "got -1"),
        (lambda a: a[T([True])], ValueError, r"mask of shape \[3\]"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a.sum(2), IndexError, "expected dim"),
        (lambda a: a.permute(T([0, 1, 2])), ValueError, "square"),
        (lambda a: a.sparse_resize((2, 4)), IndexError, "row is out of range"),
        (lambda a: a.sparse_reshape(5, -1), ValueError, "cannot reshape"),
        (lambda a: a.sample_adj(T([3]), 1), IndexError, "subset is out of range"),
        (lambda a: a.random_walk(T([4]), 1), IndexError, "start is out of range"),
        (lambda a: a.saint_subgraph(T([-1])), IndexError, "node_idx is out of range"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(small())
