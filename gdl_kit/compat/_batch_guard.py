"""Makes PyG 2.8 refuse an unsorted batch vector in its point searches.

It turns the vector into boundaries before it calls pyg_lib, with an operator that does not look at
the order (and that has no Gaudi kernel), so the search would silently mix the clouds.
"""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_MODULES = tuple(
    f"torch_geometric.nn.{name}"
    for name in ("pool", "conv.edge_conv", "conv.gravnet_conv", "conv.x_conv")
)


def install() -> None:
    for name in _MODULES:
        if name in sys.modules:
            _guard(sys.modules[name])
    sys.meta_path.insert(0, _GuardOnImport())


class _GuardOnImport(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname in _MODULES else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_guard(module: ModuleType) -> None:
                execute(module)
                _guard(module)

            spec.loader.exec_module = execute_and_guard  # type: ignore[method-assign]
        return spec


def _guard(module: ModuleType) -> None:
    if "index2ptr" in vars(module):
        vars(module)["index2ptr"] = _checked_boundaries


def _checked_boundaries(batch: Any, size: int | None = None) -> Any:
    from gdl_kit.ops._for_kit import batch_to_ptr

    return batch_to_ptr(batch, size)
