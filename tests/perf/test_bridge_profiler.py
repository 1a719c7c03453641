"""The step profiler, under a stand-in for the profiler of Gaudi's bridge."""

import inspect

import pytest
import torch

from gdl_kit import device as devices
from gdl_kit.perf import profile_step
from gdl_kit.perf._step.operators import operator_times
from gdl_kit.perf._step.recording import record, torch_events
from tests.perf import bridge_profiler

CPU = torch.device("cpu")
LAYER = torch.nn.Linear(64, 64)


def step():
    LAYER(torch.ones(32, 64)).relu().sum().backward()


def calls(operators):
    return {(row.phase, row.category, row.operator): row.calls for row in operators}


@pytest.mark.parametrize("route", ["own", "kineto"])
def test_a_step_has_the_operators_that_it_has_without_the_bridge(route, monkeypatch):
    expected = profile_step(step, device=CPU, repeats=1)
    bridge_profiler.install(route, monkeypatch.setattr)
    profile = profile_step(step, device=CPU, repeats=1)
    assert calls(profile.operators) == calls(expected.operators)
    assert (profile.peak_bytes, profile.peak_operator) == (
        expected.peak_bytes,
        expected.peak_operator,
    )


@pytest.mark.parametrize("route", ["own", "kineto"])
def test_asking_for_the_cards_activity_gives_the_hosts_clock(route, monkeypatch):
    bridge_profiler.install(route, monkeypatch.setattr)
    monkeypatch.setattr(devices, "synchronize", lambda device: None)
    clock, operators = operator_times(torch_events(record(step, 2, torch.device("hpu"))))
    assert (clock, calls(operators)["forward", "dense", "aten::addmm"]) == ("host", 1)


def test_the_stand_in_has_the_bridges_faults(monkeypatch, tmp_path):
    stock = inspect.signature(torch.autograd.profiler.profile.export_chrome_trace)
    bridge_profiler.install("kineto", monkeypatch.setattr)
    profiler = record(step, 2, CPU)
    assert "aten::relu" not in {row.operator for row in operator_times(profiler.events())[1]}
    if "metadata" in stock.parameters:  # from torch 2.13
        with pytest.raises(TypeError, match="positional"):
            profiler.export_chrome_trace(str(tmp_path / "trace.json"))
