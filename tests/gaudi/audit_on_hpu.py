"""Findings that need an `hpu`. test_audit_emulated.py runs this file in a child process."""

import pytest
import torch
from torch import nn

from gdl_kit.gaudi import audit
from tests.gaudi.audit_tools import ids, marked, places


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (lambda x: x + torch.ones(3), "device-mismatch"),
        (lambda x: x.numpy(), "device-mismatch"),
        (lambda x: x.to("hpu:1"), "second-card"),
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: torch.eye(2).to_sparse().to("hpu"), "sparse"),
        (lambda x: torch.eye(2).to_sparse_csr().to("hpu"), "sparse"),
        (lambda x: torch.tensor([1j]).to("hpu"), "complex"),
        (lambda x: torch.hpu.wrap_in_hpu_graph(nn.ReLU()), "lazy-only"),
        (lambda x: torch.hpu.HPUGraph(), "lazy-only"),
        (lambda x: x.cuda(), "cuda-left"),
        (lambda x: torch.ones(1, device="cuda"), "cuda-left"),
        (lambda x: torch.hpu.empty_cache(), "cuda-left"),
    ],
)
def test_errors_are_recorded_once_and_raised(program, expected):
    x = torch.ones(3).to("hpu")
    errors = (RuntimeError, TypeError, AttributeError, AssertionError)
    with pytest.raises(errors), audit() as outer, audit() as report:
        program(x)
    (finding,) = report.findings
    assert (finding.id, finding.severity, finding.count) == (expected, "error", 1)
    assert finding.location == f"tests/gaudi/audit_on_hpu.py:{program.__code__.co_firstlineno}"
    assert outer.findings == report.findings


def test_probes_and_host_work_are_not_findings():
    x = torch.ones(3).to("hpu:0")
    with audit() as report:
        assert not hasattr(torch.hpu, "wrap_in_hpu_graph") and not torch.cuda.is_available()
        host = torch.eye(3).double().to_sparse().to_dense()
        host[host > 0].sum().item(), torch.fft.fft(host).tolist(), host.long() * 2**40
        assert report.hpu_ops == 0
        x * torch.tensor(2.0)
    assert (report.findings, report.notes, report.hpu_ops) == ([], [], 1)


def test_indexing_by_a_cpu_tensor_falls_back():
    x = torch.ones(3).to("hpu")
    with audit() as report:
        x[torch.tensor([0, 1])]  # here
    assert places(report, "cpu-fallback") == {marked(): 1}


def test_torchs_default_compiler_is_cuda_left(monkeypatch):
    monkeypatch.setattr(torch._TorchCompileInductorWrapper, "__call__", lambda _, graph, x: graph)
    x = torch.ones(3).to("hpu")
    with audit() as report:
        torch.compile(lambda x: x.sin())(x)  # here
    assert places(report, "cuda-left") == {marked(): 1}


def test_training_on_the_host_never_reaches_the_card():
    layer = nn.Linear(2, 1)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    with audit() as report:
        layer(torch.ones(2))
        assert not report.findings
        layer(torch.ones(2)).backward()  # backward
        assert places(report, "never-on-hpu") == {marked("backward"): 1}
        torch.ones(1).to("hpu")  # a probe of the card is no training
        for _ in range(3):
            layer(torch.ones(2)).backward()
            optimizer.step()  # step
        assert places(report, "never-on-hpu") == {marked("step"): 3}
        nn.Linear(2, 1).to("hpu")(torch.ones(2).to("hpu")).backward()
        optimizer.step()
    assert not ids(report)


@pytest.mark.parametrize(("release", "expected"), [("1.21", {"hpu-generator"}), ("1.22", set())])
def test_a_generator_on_the_card_is_a_risk_until_1_21(release, expected):
    with audit(release) as report:
        torch.rand(1, generator=torch.Generator()).to("hpu")
        assert not report.findings
        torch.rand(1, device="hpu", generator=torch.Generator("hpu"))
    assert ids(report) == expected
