import copy

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gdl_kit import nn
from gdl_kit.nn._batch_norm import BatchNorm1d

MASK = torch.tensor([True, False, True, True, False, True, True, True, False])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def assert_same_state(ours, theirs):
    assert_close({k: v.cpu() for k, v in ours.state_dict().items()}, dict(theirs.state_dict()))


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}, {"eps": 0.1}],
    ids=str,
)
@pytest.mark.parametrize("shape", [(9, 4), (9, 4, 3)])
@pytest.mark.parametrize("use_mask", [False, True])
def test_equals_torch_on_the_real_rows(device, options, shape, use_mask):
    theirs, ours = pyg.BatchNorm(4, **options), nn.BatchNorm(4, **options, device=device)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    real = MASK if use_mask else torch.ones_like(MASK)
    for training in (True, True, True, False):
        x, upstream = 3 * torch.randn(shape) + 5, torch.randn(shape)
        x[~real] = torch.nan
        given, rows = x.clone().to(device).requires_grad_(), x[real].requires_grad_()
        out = ours.train(training)(given, MASK.to(device) if use_mask else None)
        expected = theirs.train(training)(rows)
        out.backward(upstream.to(device))
        expected.backward(upstream[real])
        assert_close(out.cpu()[real], expected)
        assert_close(given.grad.cpu()[real], rows.grad)
        assert not out.cpu()[~real].any() and not given.grad.cpu()[~real].any()
        assert_same_state(ours, theirs)
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(mine.grad.cpu(), reference.grad, atol=1e-4, rtol=1e-4)


def test_statistics_of_bfloat16_are_taken_in_float32(device):
    x = (torch.randn(3000, 4) + 20).bfloat16()
    theirs, ours = pyg.BatchNorm(4), nn.BatchNorm(4).to(device)
    with torch.autocast(device.type, torch.bfloat16):
        out = ours(x.to(device), torch.ones(3000, dtype=torch.bool, device=device))
    assert_close(out.cpu(), theirs(x.float()).bfloat16())
    assert_same_state(ours, theirs)


def test_a_single_row(device):
    theirs = pyg.BatchNorm(4, allow_single_element=True)
    ours = nn.BatchNorm(4, allow_single_element=True).to(device)
    x, first = torch.randn(3, 4), torch.tensor([True, False, False], device=device)
    assert_close(ours(x[:1].to(device)).cpu(), theirs(x[:1]))
    assert_close(ours(x.to(device), first).cpu()[:1], theirs(x[:1]))
    assert_same_state(ours, theirs)

    strict = nn.BatchNorm(4).to(device)
    with pytest.raises(ValueError, match="more than 1 value"):
        strict(x[:1].to(device))
    assert not strict(x.to(device), first).cpu().any()
    assert_same_state(strict, theirs)


def test_changing_the_class_converts_torchs_layer():
    theirs = torch.nn.BatchNorm1d(4)
    ours = copy.deepcopy(theirs)
    ours.__class__ = BatchNorm1d
    x = torch.randn(9, 4)
    with torch.profiler.profile() as profile, nn.masked(ours, MASK):
        out = ours(x)
    assert not any("batch_norm" in event.name for event in profile.events())
    assert_close(out[MASK], theirs(x[MASK]))
    assert_same_state(ours, theirs)


@pytest.mark.skipif(torch.__version__ < "2.5.0a0", reason="a limit in docs/fixed-shapes.md")
@pytest.mark.parametrize("block", ["inside", "around"])
@pytest.mark.parametrize("converted", [False, True])
def test_compiled_code_sees_each_new_mask_and_keeps_none(block, converted):
    torch.compiler.reset()
    model = torch.nn.Sequential(nn.BatchNorm(4, momentum=None))
    theirs = torch.nn.Sequential(pyg.BatchNorm(4, momentum=None))
    if converted:
        model = copy.deepcopy(theirs)
        nn.convert(model)
        model.train()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def run(x, mask, model=model):
        with nn.masked(model, mask):
            return model(x)

    compiled = torch.compile(run if block == "inside" else model, backend=backend, fullgraph=True)
    for shift in range(3):
        x, mask = torch.randn(9, 4), MASK.roll(shift)
        out = compiled(x, mask) if block == "inside" else run(x, mask, compiled)
        assert_close(out[mask], theirs(x[mask]))
    assert len(graphs) == 1
    assert_close((model if block == "inside" else compiled)(x), theirs(x))
    assert_same_state(model, theirs)


def test_blocks_nest_and_no_mask_outlives_them():
    norm, x = nn.BatchNorm(4), torch.randn(9, 4)
    with nn.masked(norm, MASK):
        with pytest.raises(ValueError, match=r"masks of \[5\]"), nn.masked(norm, MASK[:5]):
            norm(x)
        copied = copy.deepcopy(norm)
        assert_close(norm(x), norm(x, MASK))
    assert_close(norm(x), pyg.BatchNorm(4)(x))
    assert_close(copied(x), norm(x))


def test_refuses_what_would_be_silently_wrong():
    norm = nn.BatchNorm(4)
    with pytest.raises(TypeError, match="1 is a BatchNorm1d that would count the padding"):
        nn.masked(torch.nn.Sequential(norm, torch.nn.BatchNorm1d(4)), MASK)
    with pytest.raises(ValueError, match="exactly one mask"), nn.masked(norm, MASK, ~MASK):
        norm(torch.ones(9, 4))
    with pytest.raises(TypeError, match=r"torch\.bool"):
        norm(torch.ones(9, 4), MASK.long())
    with pytest.raises(ValueError, match=r"shape \[N, 4\]"):
        norm(torch.ones(9, 1))
