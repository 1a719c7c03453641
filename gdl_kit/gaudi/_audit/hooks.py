"""What a dispatch mode cannot see: compilation, optimizer steps, TorchScript, printing and more."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from gdl_kit._internal import torch_private
from gdl_kit._internal.patching import replaced
from gdl_kit.gaudi._audit.graphs import Graph, watched
from gdl_kit.gaudi._audit.judge import Judge
from gdl_kit.gaudi._audit.rules import COPY_TO_HOST, Verdict
from gdl_kit.gaudi._audit.watcher import TransparentMode

Judges = Callable[[], list[Judge]]

_PRINTED = Verdict("host-sync", "a tensor is printed", "read")

_dynamo = torch_private.load_dynamo()
_graphs_at_last_exit = 0


def install(judges: Judges, has_card: bool) -> ExitStack:
    """Install every hook. Closing the result removes them, and leaves torch as it was."""
    with ExitStack() as hooks:
        hooks.enter_context(_read_graphs(judges))
        hooks.enter_context(_count_steps(judges))
        if not _dynamo.guards_know_of_modes:
            hooks.enter_context(_build_guards_under_a_mode(judges))
        hooks.enter_context(_notice_printing(judges))
        for kind in torch_private.SCRIPT_CALLABLES:
            hooks.enter_context(_notice_torchscript(kind, judges))
        if not has_card:
            hooks.enter_context(_notice_reads("cpu", judges))
            hooks.enter_context(_notice_reads("tolist", judges))
        return hooks.pop_all()


@contextmanager
def _read_graphs(judges: Judges) -> Iterator[None]:
    global _graphs_at_last_exit
    original = _dynamo.OutputGraph.call_user_compiler

    def call_user_compiler(output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        graph = Graph(module, output.root_tx.f_code, _backend_name(output.compiler_fn))
        for judge in judges():
            graph.compiling(judge)
        return watched(original(output, module, *args, **kwargs), graph, judges)

    if _graphs_compiled() != _graphs_at_last_exit:
        _dynamo.reset_code_caches()
    try:
        with replaced(_dynamo.OutputGraph, "call_user_compiler", call_user_compiler):
            yield
    finally:
        _graphs_at_last_exit = _graphs_compiled()


def _build_guards_under_a_mode(judges: Judges) -> Any:
    """Keep an older Dynamo from compiling again at every call.

    It builds its guards with no dispatch mode active, and then checks that there is still none.
    """
    original = _dynamo.CheckFunctionManager.__init__

    def build(*args: Any, **kwargs: Any) -> None:
        with TransparentMode() if judges() else nullcontext():
            original(*args, **kwargs)

    return replaced(_dynamo.CheckFunctionManager, "__init__", build)


def _graphs_compiled() -> int:
    return _dynamo.counters["stats"]["unique_graphs"]


def _backend_name(compiler: Any) -> str:
    return str(getattr(compiler, "_compiler_name", None) or getattr(compiler, "__name__", ""))


def _count_steps(judges: Judges) -> Any:
    def after_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            for judge in judges():
                judge.stepped(optimizer)

    return register_optimizer_step_post_hook(after_step)


def _notice_torchscript(kind: type, judges: Judges) -> Any:
    original = kind.__call__

    @torch.compiler.disable
    def call(script: Any, *args: Any, **kwargs: Any) -> Any:
        leaves = torch_private.tree_leaves((args, kwargs))
        tensors = [one for one in leaves if isinstance(one, torch.Tensor)]
        for judge in judges():
            if not judge.has_card() or any(tensor.device.type == "hpu" for tensor in tensors):
                verdict = Verdict("torchscript", f"the TorchScript function {script.name} is run")
                judge.found(verdict, judge.locator.caller())
        return original(script, *args, **kwargs)

    return replaced(kind, "__call__", call)


def _notice_printing(judges: Judges) -> Any:
    """torch turns dispatch modes off while it formats a tensor."""
    original = torch.Tensor.__repr__

    @functools.wraps(original)
    def show(tensor: torch.Tensor, **options: Any) -> str:
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta:
            for judge in judges():
                if not (tensor.is_cpu and judge.has_card()):
                    judge.found(_PRINTED, judge.locator.caller())
        return original(tensor, **options)

    return replaced(torch.Tensor, "__repr__", show)


def _notice_reads(method: str, judges: Judges) -> Any:
    """On a CPU tensor these methods run no operator, though on a card they would wait."""
    original = getattr(torch.Tensor, method)

    @functools.wraps(original)
    def read(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and type(tensor) is torch.Tensor and tensor.is_cpu:
            for judge in judges():
                if not judge.has_card():
                    judge.found(COPY_TO_HOST, judge.locator.caller())
        return original(tensor, *args, **kwargs)

    return replaced(torch.Tensor, method, read)
