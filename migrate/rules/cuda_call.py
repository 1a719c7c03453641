"""Calls into torch.cuda that have a counterpart in torch.hpu, or under --portable in the kit.

The names are read from the 1.19 bridge. A device argument is dropped: a process gets one card.
"""

import ast
from collections.abc import Iterator

from migrate._analyses import cuda, devices
from migrate._analyses.harmless import SEEDS
from migrate._cell import Cell, Note
from migrate._program import Program
from migrate._registry import rule

_MODULES = ("torch.cuda", "torch.cuda.memory", "torch.cuda.random")
_RESET = ("reset_peak_memory_stats", "reset_peak_memory")
# The name in torch.cuda: its names in torch.hpu and in gdl_kit.device.
_TAKE_A_DEVICE: dict[str, tuple[str, str | None]] = {
    "synchronize": ("synchronize", "synchronize"),
    "get_device_name": ("get_device_name", "name"),
    "max_memory_allocated": ("max_memory_allocated", "peak_memory"),
    "reset_peak_memory_stats": _RESET,
    "reset_max_memory_allocated": _RESET,
    "reset_max_memory_cached": _RESET,
    "memory_cached": ("memory_reserved", None),
    "max_memory_cached": ("max_memory_reserved", None),
    **{
        name: (name, None)
        for name in (
            *("memory_allocated", "memory_reserved", "max_memory_reserved", "memory_summary"),
            *("mem_get_info", "reset_accumulated_memory_stats", "is_bf16_supported", "init"),
            *("is_initialized", "current_stream", "default_stream", "get_rng_state"),
            *("get_rng_state_all", "initial_seed", "seed", "seed_all"),
        )
    },
}
# These keep their arguments: at most so many positional ones, and these keywords.
_SAME_ARGUMENTS = {
    "Event": (1, {"enable_timing"}),
    "Stream": (0, {"priority"}),
    "stream": (1, set()),
    "set_stream": (1, set()),
    "set_rng_state": (1, set()),
    "set_rng_state_all": (1, set()),
}


@rule("cuda-call", on=(ast.Call, ast.JoinedStr))
def cuda_call(node: ast.expr, cell: Cell) -> Iterator[Note]:
    for call in cuda.with_fstring_parts(node):
        if not isinstance(call, ast.Call):
            continue
        dotted = cell.program.resolve(call.func)
        module, _, name = dotted.rpartition(".")
        if module in _MODULES and (change := _change(name, call, cell)):
            target, text = change
            message = f"torch.cuda.{name} is now {text}"
            if "reserved" in text:
                message += ", which gives the size of Gaudi's whole pool"
            elif name == "device_count":
                message += "; on Gaudi each card needs a process of its own"
            yield from cuda.rewrite(target, cell, text, message)


def _change(name: str, call: ast.Call, cell: Cell) -> tuple[ast.AST, str] | None:
    """The node to replace, and its new text."""
    program = cell.program
    portable, torch = program.options.portable, cuda.torch_name(call, program)
    if name in _TAKE_A_DEVICE:
        on_hpu, in_kit = _TAKE_A_DEVICE[name]
        if not portable:
            return call, f"{torch}.hpu.{on_hpu}()"
        return (call, f"gdl_kit.device.{in_kit}()") if in_kit else None
    if name == "get_device_properties":
        return _property(call, torch, program)
    if torch is None:
        return None
    module = f"{torch}.get_device_module({devices.KIT_DEVICE})" if portable else f"{torch}.hpu"
    if f"torch.cuda.{name}" in SEEDS and not cuda.is_seeded_anyway(call, program):
        return call.func, f"{torch}.manual_seed" if portable else f"{module}.{name}"
    if name == "device_count":
        is_test = devices.tests_for_cuda(cell.parents[call], program)
        return (
            None if is_test or cuda.may_use_data_parallel(program) else (call, f"{module}.{name}()")
        )
    if name == "current_device":
        is_device = devices.is_used_as_device(call, program)
        return None if is_device else (call, f"{module}.{name}()")  # else see card-number
    if name == "set_device" and len(call.args) == 1:
        return _set_device(call, module, cell)
    if name in _SAME_ARGUMENTS and not portable:
        count, keywords = _SAME_ARGUMENTS[name]
        if len(call.args) <= count and all(given.arg in keywords for given in call.keywords):
            return call.func, f"{module}.{name}"
    return None


def _property(call: ast.Call, torch: str | None, program: Program) -> tuple[ast.AST, str] | None:
    read = program.parent(call)
    if not isinstance(read, ast.Attribute):
        return None
    if program.options.portable:
        return (read, "gdl_kit.device.name()") if read.attr == "name" else None
    calls = {"name": "get_device_name()", "total_memory": "mem_get_info()[1]"}
    return (read, f"{torch}.hpu.{calls[read.attr]}") if read.attr in calls else None


def _set_device(call: ast.Call, module: str, cell: Cell) -> tuple[ast.AST, str] | None:
    card = call.args[0]
    if cuda.is_integer(card) or devices.is_cuda_string(card):
        return call, f"{module}.set_device(0)"
    # On CUDA this call refuses the kit's device, which has no index.
    if cell.program.options.portable and not cuda.is_card_number(card):
        return None
    return call.func, f"{module}.set_device"
