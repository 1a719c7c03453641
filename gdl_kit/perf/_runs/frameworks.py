"""Loads the frameworks that are compared, and the code that is written for them."""

import importlib.util
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any


def import_dgl() -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or it writes a settings file, and says so
    if any(found.version.startswith("2.1.") for found in metadata.distributions(name="dgl")):
        # Its GraphBolt loads only beside torch 2.0 to 2.2, and nothing here needs it.
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    return importlib.import_module("dgl")


def import_file(path: str | Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)  # PyG looks it up there
    source = Path(path).read_bytes()
    if re.search(rb"(?m)^(import|from) dgl\b", source):
        import_dgl()
    # Not exec_module: bytecode cached within the same second would hide an edit.
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def preload(mode: str) -> None:
    """Import, and compute nothing: a process that has started threads cannot be forked."""
    importlib.import_module("gdl_kit.perf._runs.measure")
    importlib.import_module("torch._dynamo")  # every optimizer loads it
    importlib.import_module("gdl_kit.ops._host.kernels.rows")
    if mode == "dgl":
        import_dgl()
    elif mode != "kit":
        importlib.import_module("torch_geometric.nn")
