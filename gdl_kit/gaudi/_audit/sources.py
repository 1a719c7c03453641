"""Tells whether a file is the user's, a library's or the kit's, and how a report names it."""

import enum
import functools
import os
import re
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FrameType

NOWHERE = "(no line of yours)"


class Owner(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    PLUMBING = enum.auto()  # Python, torch and the audit, whose lines explain no finding
    KIT = enum.auto()  # code meant for the card
    KIT_REDUCTION = enum.auto()  # reads a size back unless the caller gives it
    KIT_TRIP = enum.auto()  # takes a tensor to the host, for work that is done there
    KIT_TOOL = enum.auto()  # trains, plots, loads, measures or serves, and is no part of the model
    ADAPTED = enum.auto()  # adapt() computes something that it will remember for this graph
    DGL = enum.auto()
    DGL_ADAPTER = enum.auto()  # what adapt() puts in the place of DGL's own code
    LOADER = enum.auto()
    OPTIMIZER = enum.auto()
    PRINTING = enum.auto()
    SAVING = enum.auto()
    MODULE_CALL = enum.auto()
    AUTOGRAD = enum.auto()
    GRAPH_CODE = enum.auto()
    GRAPH_INTERPRETER = enum.auto()


_KIT = Path(__file__).resolve().parents[2]
_KIT_TRIP = ("ops/_host/", "ops/_scatter/on_host.py", "compat/_host_sparse.py")
_KIT_TOOL = ("teach/", "perf/", "datasets/", "device.py", "ops/_checks.py", "_internal/checks")
_KIT_SERVERS = ("cli/", "scale/_batching.py", "scale/_server.py", "scale/_plain/")
_KIT_REDUCTIONS = ("ops/_scatter/groups.py", "ops/_scatter/ranges.py")
_LIBRARY_PARTS = {
    "torch/utils/data/": Owner.LOADER,
    "torch_geometric/datasets/": Owner.LOADER,
    "torch_geometric/io/": Owner.LOADER,
    "torch_geometric/loader/": Owner.LOADER,
    "torch_geometric/sampler/": Owner.LOADER,
    "torch_geometric/transforms/": Owner.LOADER,
    "torch_geometric/data/in_memory_dataset.py": Owner.LOADER,
    "torch_geometric/data/dataset.py": Owner.LOADER,
    "torch_geometric/data/batch.py": Owner.LOADER,
    "torch/optim/": Owner.OPTIMIZER,
    "torch/_tensor_str.py": Owner.PRINTING,
    "torch/nn/modules/module.py": Owner.MODULE_CALL,
    "torch/autograd/graph.py": Owner.AUTOGRAD,
    "torch/fx/interpreter.py": Owner.GRAPH_INTERPRETER,
    "torch/serialization.py": Owner.SAVING,
    "safetensors/torch.py": Owner.SAVING,
    "torch/": Owner.PLUMBING,
}
_DGL_PARTS = {
    "dgl/backend/": Owner.PLUMBING,
    "dgl/_ffi/": Owner.PLUMBING,
    "dgl/data/": Owner.LOADER,
    "dgl/dataloading/": Owner.LOADER,
}
# PyG writes the code of each layer's propagate() to a temporary file.
_PYG_GENERATED = re.compile(r"(_(propagate|edge_updater)_\w{8}|^torch_geometric\.[\w.]+)\.py$")
_USERS_PSEUDO_FILES = ("<cell ", "<ipython-input-", "<stdin>", "<python-input-", "<doctest ")


def owner_of_frame(frame: FrameType) -> Owner:
    filename = frame.f_code.co_filename
    if filename == "<string>" and frame.f_globals.get("__name__") == "__main__":
        return Owner.USER  # python -c
    return owner_of(filename)


@functools.lru_cache(maxsize=8192)
def owner_of(filename: str) -> Owner:
    if filename.startswith(("<eval_with_key>", "fx_generated_")):
        return Owner.GRAPH_CODE
    if filename.startswith("<"):
        return Owner.USER if filename.startswith(_USERS_PSEUDO_FILES) else Owner.PLUMBING
    path = Path(os.path.realpath(filename))
    if path.is_relative_to(_KIT):
        inside = path.relative_to(_KIT).as_posix()
        if inside.startswith("compat/_pyg_on_card/"):
            remembers = path.name in ("memory.py", "self_loops.py")
            return Owner.ADAPTED if remembers else Owner.PLUMBING
        if inside.startswith("compat/_dgl/"):
            return Owner.DGL_ADAPTER
        if inside in _KIT_REDUCTIONS:
            return Owner.KIT_REDUCTION
        if inside.startswith(_KIT_TOOL + _KIT_SERVERS):
            return Owner.KIT_TOOL
        # dense_calls.py only stands between a program and PyG's functions, whose findings count.
        if inside.startswith(("gaudi/", "_internal/", "nn/_padding/dense_calls.py")):
            return Owner.PLUMBING
        return Owner.KIT_TRIP if inside.startswith(_KIT_TRIP) else Owner.KIT
    if _PYG_GENERATED.search(path.name) or path.parent.parent.name.startswith("torchinductor_"):
        return Owner.PLUMBING
    if not _is_installed(path):
        return Owner.USER
    if _folder_on_path(path) == Path(os.path.realpath(sysconfig.get_path("stdlib"))):
        return Owner.PLUMBING
    if (inside := library_label(filename)).startswith("dgl/"):
        return next((who for part, who in _DGL_PARTS.items() if inside.startswith(part)), Owner.DGL)
    text = path.as_posix()
    return next((who for part, who in _LIBRARY_PARTS.items() if f"/{part}" in text), Owner.LIBRARY)


def _is_installed(path: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    roots = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")]
    for package in ("torch", "torch_geometric", "habana_frameworks"):  # may be source checkouts
        roots += getattr(sys.modules.get(package), "__path__", [])
    return any(path.is_relative_to(os.path.realpath(root)) for root in roots)


def _folder_on_path(path: Path) -> Path:
    """The folder from which the file was imported."""
    folders = [_KIT.parent, *(Path(os.path.realpath(entry)) for entry in sys.path)]
    holding = [folder for folder in folders if path.is_relative_to(folder)]
    return max(holding, key=lambda folder: len(folder.parts), default=path.parent)


@functools.lru_cache(maxsize=1024)
def library_label(filename: str) -> str:
    """A library's file, from its package down: `torch_geometric/utils/loop.py`."""
    path = Path(os.path.realpath(filename))
    return path.relative_to(_folder_on_path(path)).as_posix()


def label(filename: str) -> str:
    """`cell 3` for a notebook's cell; else the path, relative if it is below the working folder."""
    if cell := re.match(r"<cell (\d+)>|<ipython-input-(\d+)-", filename):
        return f"cell {cell[1] or cell[2]}"
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and (name := shell.compile.format_code_name(filename)):
        return f"cell {''.join(filter(str.isdigit, name[1]))}"
    if filename.startswith("<"):
        return filename
    try:
        return str(Path(filename).resolve().relative_to(Path.cwd()))
    except (OSError, ValueError):
        return filename


def traceback_in_dgl(error: BaseException) -> str:
    """The end of the traceback if DGL raised the error, since it may say no more than `'hpu'`."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not frames or not str(frames[-1].f_globals.get("__name__")).startswith("dgl."):
        return ""
    return "".join(traceback.format_exception(error, limit=-1, chain=False))


def raised_at(error: BaseException) -> str | None:
    """The user's innermost line in a traceback, or in the code that Dynamo was tracing."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if owner_of_frame(frame) is Owner.USER
    ]
    places += [
        (entry.filename, entry.lineno)
        for entry in getattr(error, "real_stack", None) or []
        if owner_of(entry.filename) is Owner.USER
    ]
    return f"{label(places[-1][0])}:{places[-1][1]}" if places else None
