"""What importing the real bridge adds to torch: `hpu_backend`, `hccl` and the profiler's HPU."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from gdl_kit._internal import torch_private

_dynamo = torch_private.load_dynamo()


def register(hpu: ModuleType) -> None:
    torch_private.register_device_module("hpu", hpu)
    torch.Tensor.is_hpu = property(_is_hpu)  # type: ignore[attr-defined]
    _dynamo.register_backend(hpu_backend)
    _register_with_dynamo(hpu)
    _profile_the_host_only()
    if torch.distributed.is_available():
        torch.distributed.Backend.register_backend("hccl", _gloo_group, devices=["cpu", "hpu"])


def hpu_backend(
    graph_module: torch.fx.GraphModule, example_inputs: Sequence[Any], **kwargs: Any
) -> Callable[..., Any]:
    """Traces forward and backward as the bridge does, then runs the graphs operator by operator."""
    return _dynamo.aot_autograd(fw_compiler=_dynamo.boxed_nop, keep_inference_input_mutations=True)(
        graph_module, example_inputs
    )


def _is_hpu(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "hpu"


def _register_with_dynamo(hpu: ModuleType) -> None:
    calls = (
        "current_device current_stream device_count get_device_properties is_available set_device "
        "set_stream stream synchronize"
    )
    members: dict[str, Any] = {name: staticmethod(getattr(hpu, name)) for name in calls.split()}
    members.update(device=hpu.device, Event=hpu.Event, Stream=hpu.Stream)
    interface = type("HpuInterface", (_dynamo.DeviceInterface,), members)
    for name in ("hpu", "hpu:0"):
        _dynamo.register_device(name, interface)


def _profile_the_host_only() -> None:
    """Stock torch refuses the HPU activity, and there is no device time to record."""
    original = torch.profiler.profile.__init__
    host = torch.profiler.ProfilerActivity.CPU

    @functools.wraps(original)
    def without_hpu(self: Any, *, activities: Any = None, **options: Any) -> None:
        kept = [kind for kind in activities or [] if getattr(kind, "name", "") != "HPU"]
        original(self, activities=kept or [host], **options)

    torch.profiler.profile.__init__ = without_hpu  # type: ignore[method-assign]


def _gloo_group(store: Any, rank: int, size: int, timeout: Any) -> Any:
    return torch.distributed.ProcessGroupGloo(store, rank, size, timeout)
