"""A stand-in for what Gaudi's bridge does to torch's profiler in release 1.24.2.

On both of its routes, the bridge's `export_chrome_trace` takes a path and nothing else. Its own
route replaces the activity enum, and adds the card's events to the file after torch has written it.
Its Kineto route keeps the enum, and reports events that are linked to no operator.
"""

import enum
import json
from pathlib import Path

import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

KERNEL_MS = 0.25


def install(route, patch):
    """`patch` is `setattr`, or monkeypatch's."""
    stock_kinds = torch.profiler.ProfilerActivity

    class Recorder(torch.autograd.profiler.profile):
        def export_chrome_trace(self, path):
            super().export_chrome_trace(path)
            trace = json.loads(Path(path).read_text())
            category = "kernel" if route == "kineto" else "Kernel"
            trace["traceEvents"].append({"cat": category, "ts": 0, "dur": KERNEL_MS * 1e3})
            Path(path).write_text(json.dumps(trace))

        def _parse_kineto_results(self, *args, **kwargs):
            events = super()._parse_kineto_results(*args, **kwargs)
            return events + list(unlinked(events)) if route == "kineto" else events

    class Profile(torch.profiler.profile):
        def __init__(self, *, activities, profile_memory=False):
            kinds = [stock_kinds.CPU if kind.name == "CPU" else None for kind in activities]
            if route == "kineto":
                kinds = [stock_kinds.CPU]  # torch refuses HPU without the real bridge
            super().__init__(activities=kinds, profile_memory=profile_memory)

    patch(torch.autograd.profiler, "profile", Recorder)
    patch(torch.profiler, "profile", Profile)
    if route == "own":
        patch(torch.profiler, "ProfilerActivity", enum.Enum("Activity", "CPU CUDA HPU"))


def unlinked(events):
    """Each `linear` starts a kernel, and a launch on the bridge's thread that outlasts the step."""
    end = max((event.time_range.end for event in events), default=0)
    for event in events:
        if event.name == "aten::linear":
            span = {"start_us": event.time_range.start + 0.001, "end_us": end + 1}
            for name, device in (("LaunchRecipeTask", DeviceType.CPU), ("gemm", DeviceType.CUDA)):
                yield FunctionEvent(0, name, event.thread, **span, stack=[], device_type=device)
