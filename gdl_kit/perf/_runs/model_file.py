"""A user's torch or PyG model file: how its model is found, built for a data set, and called.

`profile`, `gdl-kit bench` and `gdl-kit serve` all follow these rules. torch loads on first use.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gdl_kit._internal.forward import VARIADIC, Forward, is_needed
from gdl_kit.perf._compiler import translation

if TYPE_CHECKING:
    from torch import nn

__all__ = ["Forward", "build_model", "is_in_model_language", "load_model_file"]

# The names that people give to the sizes that a data set decides.
_WIDTH = r"_?(channels|features|feats?|dim|size)"
_LABELS = r"(n|num)?_?(class|classes|outputs|targets|tasks)"
_OTHER_SIZES = r"hid|layer|depth|head|drop|_h$"
_SIZE_NAMES = {
    "in_features": rf"(in|input){_WIDTH}|(n|num)_?(node_)?(features|feats?)|node_(feat_|in_)?dim"
    "|dim_in",
    "out_features": rf"(out|output){_WIDTH}|dim_out|{_LABELS}",
    "edge_features": rf"edge(_in|_attr|_feat)?{_WIDTH}|(n|num)_edge_(features|feats)",
}


def is_in_model_language(source: Path) -> bool:
    """Whether the file is written with `gul`. It is read, and not run."""
    imports_gul = rb"(?m)^\s*(from|import) gdl_kit\.perf\b.*\bgul\b|\bgul\.Model\b"
    return re.search(imports_gul, source.read_bytes()) is not None


def load_model_file(source: Path) -> ModuleType:
    """Import the file. As a script can, it may import the files beside it."""
    sys.path.insert(0, str(source.parent))
    try:
        return translation.load_translation(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{source} cannot be imported: {type(error).__name__}: {error}") from None


def build_model(
    code: ModuleType, in_features: int, out_features: int | None, edge_features: int | None = None
) -> nn.Module:
    """Build the file's model, giving each size to the argument whose name asks for it."""
    import torch

    name, constructor = _find_constructor(code)
    sizes = dict(zip(_SIZE_NAMES, (in_features, out_features, edge_features), strict=True))
    signature = inspect.signature(constructor).parameters.values()
    parameters = [parameter for parameter in signature if parameter.kind not in VARIADIC]
    if name == "Model" and not parameters and signature:
        return constructor(in_features, out_features)
    roles = _roles(parameters, is_named_model=name == "Model")
    arguments = {}
    for parameter in parameters:
        asked = roles.get(parameter.name)
        if asked and sizes[asked] is not None:
            arguments[parameter.name] = sizes[asked]
        elif asked and is_needed(parameter):
            lacking = "edge_attr" if asked == "edge_features" else "labels"
            raise ValueError(f"{name} needs {parameter.name}, but the data has no {lacking}")
        elif is_needed(parameter):
            raise ValueError(
                f"{name} needs the argument {parameter.name}, which the data does not decide. "
                "Give it a default, or add a function Model(in_features, out_features) that "
                "returns your model."
            )
    by_position = [arguments.pop(p.name) for p in parameters if p.kind == p.POSITIONAL_ONLY]
    model = constructor(*by_position, **arguments)
    if not isinstance(model, torch.nn.Module):
        raise ValueError(f"{name} returned a {type(model).__name__}, not a torch.nn.Module")
    return model


def _roles(parameters: list[inspect.Parameter], is_named_model: bool) -> dict[str, str]:
    """The size that each argument gets, if any. Each size goes to one argument only."""
    # Beside `num_classes`, an `out_channels` with a default is the width of some inner layer.
    named = [
        (parameter, size)
        for parameter in sorted(parameters, key=lambda one: not re.fullmatch(_LABELS, one.name))
        if (size := _size_named(parameter.name))
    ]
    # Under any other names, the first two arguments are the input's and the output's width.
    placed = [
        (parameter, size)
        for parameter, size in zip(parameters, ("in_features", "out_features"), strict=False)
        if not (_size_named(parameter.name) or re.search(_OTHER_SIZES, parameter.name))
    ]
    if is_named_model:
        claims = sorted(named + placed, key=lambda claim: not is_needed(claim[0]))
    else:
        claims = sorted(named, key=lambda claim: not is_needed(claim[0]))
        claims += [claim for claim in placed if is_needed(claim[0])]
    takers: dict[str, str] = {}
    for parameter, size in claims:
        takers.setdefault(size, parameter.name)
    return {name: size for size, name in takers.items()}


def _find_constructor(code: ModuleType) -> tuple[str, Callable[..., Any]]:
    """`Model`, or else the one class of torch module that no other class of the file uses."""
    import torch

    if hasattr(code, "Model"):
        return "Model", code.Model
    source = Path(str(code.__file__))
    classes = [
        node
        for node in ast.parse(source.read_bytes()).body
        if isinstance(node, ast.ClassDef)
        and isinstance(kind := getattr(code, node.name, None), type)
        and issubclass(kind, torch.nn.Module)
    ]
    parts = {
        node.id
        for owner in classes
        for node in ast.walk(owner)
        if isinstance(node, ast.Name) and node.id != owner.name
    }
    outermost = [node.name for node in classes if node.name not in parts]
    if len(outermost) == 1:
        return outermost[0], getattr(code, outermost[0])
    if outermost:
        raise ValueError(
            f"{source.name} defines several models: {', '.join(outermost)}. "
            f"Choose one with a line such as `Model = {outermost[-1]}`."
        )
    raise ValueError(
        f"{source.name} defines no Model(in_features, out_features), and no torch.nn.Module"
    )


def _size_named(name: str) -> str | None:
    return next((size for size, names in _SIZE_NAMES.items() if re.fullmatch(names, name)), None)
