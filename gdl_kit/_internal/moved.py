"""Keeps old pickles readable. A pickle names the module of each class and function in it."""

import functools
import importlib
import importlib.machinery
import importlib.util
import re
import sys
from types import ModuleType
from typing import Any

# Where the modules that an earlier release's pickles can name are now. An entry for a folder also
# covers the files inside it. tests/released opens such pickles.
_MOVED = {
    "_tables": "datasets._tables.readers",
    "ops._composite": "ops._scatter.composite",
    "ops._segment_coo": "ops._scatter.sorted_index",
    "ops._segment_csr": "ops._scatter.ranges",
    "ops._spline": "ops._points.spline",
    "perf._display": "perf._views.display",
    "perf._language": "perf._compiler.language",
    "perf._result": "perf._step.result",
    "perf._translate": "perf._compiler.translation",
}


def _new_name(old: str) -> str | None:
    inside = old.removeprefix("gdl_kit.")
    if inside == old:
        return None
    for before, now in _MOVED.items():
        if f"{inside}.".startswith(f"{before}."):
            return f"gdl_kit.{now}{inside.removeprefix(before)}"
    # The files inside a private folder once had an underscore of their own.
    if found := re.fullmatch(r"(gdl_kit\.\w+\._\w+)\._([a-z]\w*)", old):
        return f"{found[1]}.{found[2]}"
    return None


class _Finder:
    """Last on `sys.meta_path`, so it is asked only for a module that does not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        new = _new_name(name)
        if new is None or importlib.util.find_spec(new) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=new)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        # This empty module forwards each attribute. If it were an alias of a moved folder, the
        # files in that folder would be imported a second time, under their old names.
        moved = importlib.import_module(module.__spec__.loader_state)
        vars(module).update(__getattr__=functools.partial(getattr, moved), __path__=[])


def install() -> None:
    sys.meta_path.append(_Finder())
