import math

import pytest
import torch

from gdl_kit import ops
from gdl_kit.ops._points import spline
from gdl_kit.perf._step.memory import measure_memory

SIZES, OPEN = torch.tensor([5, 4]), torch.tensor([1, 0], dtype=torch.uint8)


def inputs(edges, width=3, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    drawn = torch.rand(edges, 2), torch.randn(edges, width), torch.randn(20, width, width + 1)
    return [tensor.to(dtype).to(device).requires_grad_() for tensor in drawn]


def layer(pseudo, x, weight, degree=2):
    return ops.spline_weighting(x, weight, *ops.spline_basis(pseudo, SIZES, OPEN, degree))


def plain_layer(pseudo, x, weight):
    basis, index = ops.spline_basis(pseudo, SIZES, OPEN, 2)
    return torch.einsum("es,ei,esio->eo", basis, x, weight[index])


def with_gradients(function, given):
    out = function(*given)
    gradients = torch.autograd.grad(out.float().square().sum(), given)
    return [tensor.detach().cpu().float() for tensor in (out, *gradients)]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_first_and_second_gradients(degree):
    given = inputs(4, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda *a: layer(*a, degree), given, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda *a: layer(*a, degree), given, fast_mode=True)


@pytest.mark.parametrize("edges", [0, 1, 200])
def test_chunks_equal_the_formula(edges, device, monkeypatch):
    monkeypatch.setattr(spline, "_HOST_CHUNK", 1)
    monkeypatch.setattr(spline, "_CARD_CHUNK", 1)
    ours = with_gradients(layer, inputs(edges, device=device))
    torch.testing.assert_close(
        ours, with_gradients(plain_layer, inputs(edges)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16(autocast, device):
    narrow = inputs(100, device=device, dtype=torch.bfloat16)
    wide = [tensor.detach().float().requires_grad_() for tensor in narrow]
    mixed = torch.autocast(device.type, torch.bfloat16, enabled=autocast)(layer)
    given = [wide[0], narrow[1], wide[2]] if autocast else narrow
    assert mixed(*given).dtype == torch.bfloat16
    for got, want in zip(with_gradients(mixed, given), with_gradients(layer, wide), strict=True):
        assert (got - want).abs().max() < 0.03 * want.abs().max()


def test_a_closed_axis_is_periodic():
    pseudo, x, weight = inputs(30)
    for turns in (-2, 1):
        shifted = layer(pseudo + torch.tensor([0, turns]), x, weight)
        torch.testing.assert_close(shifted, layer(pseudo, x, weight), atol=1e-4, rtol=1e-4)


def test_compiles_into_one_graph():
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        with_gradients(compiled, inputs(9)), with_gradients(layer, inputs(9))
    )


def test_no_matrix_per_edge():
    given = inputs(20_000, 64)
    peak = measure_memory(lambda: layer(*given).sum().backward(), torch.device("cpu")).peak_bytes
    assert 20_000 * 64 * 4 < peak < 20_000 * 64 * 65 * 4 / 5


P, X, W = (tensor.detach() for tensor in inputs(2))
B, INDEX = torch.ones(2, 1), torch.tensor([[0], [1]])
BAD_CALLS = {
    "degree 1, 2 or 3, got 4": lambda: ops.spline_basis(P, SIZES, OPEN, 4),
    "pseudo to be finite": lambda: ops.spline_basis(P * math.nan, SIZES, OPEN, 1),
    r"pseudo of shape \[edges, axes\]": lambda: ops.spline_basis(P[0], SIZES, OPEN, 1),
    "pseudo of a floating": lambda: ops.spline_basis(P.long(), SIZES, OPEN, 1),
    r"kernel_size of shape \[2\]": lambda: ops.spline_basis(P, SIZES[:1], OPEN, 1),
    "kernel_size of 1 or more": lambda: ops.spline_basis(P, SIZES - 4, OPEN, 1),
    "3 input channels": lambda: ops.spline_weighting(P, W, B, INDEX),
    "a row for each of the 2 edges": lambda: ops.spline_weighting(X, W, B[:1], INDEX[:1]),
    "weight_index is out of range.*got 20": lambda: ops.spline_weighting(X, W, B, INDEX + 19),
    "weight_index is out of range.*got -1": lambda: ops.spline_weighting(X, W, B, INDEX - 1),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input(message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        BAD_CALLS[message]()
