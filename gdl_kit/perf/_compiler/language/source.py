"""Reads a model's file."""

from __future__ import annotations

import ast
import importlib
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from gdl_kit.perf._compiler.language.errors import ModelError, Place
from gdl_kit.perf._compiler.language.layers import Model
from gdl_kit.perf._compiler.language.tracer import Program, trace

_MODULE = "gdl_kit_model"


def read_program(path: Path) -> Program:
    """Run the file, and trace the last `gul.Model` that it defines."""
    file = str(path)
    linecache.checkcache()
    try:
        tree = ast.parse(path.read_bytes(), file)  # given bytes, it honours a BOM or a coding line
    except (SyntaxError, ValueError) as error:
        reason = f"this is not valid Python: {getattr(error, 'msg', error)}"
        raise ModelError(reason, file, getattr(error, "lineno", 0) or 0) from None
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = file
    try:
        with _importing_beside(path):
            exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
        found = [
            kind
            for kind in vars(module).values()
            if isinstance(kind, type) and issubclass(kind, Model) and kind.__module__ == _MODULE
        ]
        if not found:
            raise ModelError(
                "it defines no subclass of gul.Model. For a torch model, use the modes 'stock', "
                "'converted', 'adapted' and 'compiled', or the mode 'own'.",
                file,
            )
        lines = {n.name: n.lineno for n in ast.walk(tree) if isinstance(n, ast.ClassDef)}
        return trace(found[-1], Place(file, lines.get(found[-1].__name__, 0)))
    except ModelError:
        raise
    except Exception as error:
        every = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in every if Path(frame.filename).parent == path.parent]
        if not frames:
            raise
        reason = f"{type(error).__name__}: {error}"
        raise ModelError(reason, frames[-1].filename, frames[-1].lineno or 0) from error
    finally:
        del sys.modules[_MODULE]


@contextmanager
def _importing_beside(path: Path) -> Iterator[None]:
    """Let the model import the files beside it, as a script can, so that models can share layers.

    Those modules are forgotten afterwards, since the next model may have others of the same names.
    """
    before, caching = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # bytecode from the same second would hide an edit
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = caching
        for name in set(sys.modules) - before:
            top = name.partition(".")[0]
            if top not in before and (
                (path.parent / top).is_dir() or path.with_stem(top).is_file()
            ):
                del sys.modules[name]
