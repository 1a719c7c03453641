"""GNNPerf's first step: one model, written out for each back end."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from gdl_kit._internal import files
from gdl_kit.perf._compiler.language.source import read_program
from gdl_kit.perf._compiler.lowering.module import BACKENDS, generate
from gdl_kit.perf._stored.names import slug

if TYPE_CHECKING:
    from torch import nn

PathLike = str | os.PathLike[str]

MODELS = ("gcn", "sage", "gat", "gin", "sgc", "appnp", "gated")
_STAMP = "# Written by gdl_kit.perf.translate ({}). Once you edit it, it is never overwritten.\n"


class ModelFiles(NamedTuple):
    source: Path
    folder: Path  # for generated code and results; its name is the model's


def copy_models(folder: PathLike, names: Sequence[str] = MODELS) -> dict[str, Path]:
    """Put the kit's models in `folder/NAME/model.py`, and return each one's folder.

    They are gcn, sage, gat, gin, sgc, appnp and gated. A file that is already there is kept.
    """
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in MODELS]:
        raise ValueError(f"There is no model {unknown[0]!r}. The kit has {', '.join(MODELS)}.")
    for name in names:
        target = Path(folder, name, "model.py")
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            source = Path(__file__).with_name("models") / f"{name}.py"
            files.write_text(target, source.read_text(encoding="utf-8"))
    return {name: Path(folder, name) for name in names}


def translate(
    modes: Sequence[str],
    labels: Sequence[str] | None,
    source_path: PathLike,
    *,
    blocks: bool = False,
) -> dict[str, Path]:
    """Write a model in the unified language as a stand-alone module for each back end.

    Args:
        modes: any of "pyg", "pyg-csr", "dgl" and "kit".
        labels: a name for each mode; None uses the modes as the names.
        source_path: a Python file, or a folder with `model.py` or `gul.py`. The modules go into
            that folder, or for `NAME.py` into the folder `NAME` beside it.
        blocks: write code for sampled blocks instead of a whole graph.

    Returns:
        Each label's file.

    Raises:
        gul.ModelError: a mistake in the model, with its line.
        FileExistsError: a file that it would write has been edited. Nothing is written.
    """
    variants = pair_up(modes, labels, tuple(BACKENDS))
    return write_variants(variants, find_model(source_path), blocks, keep_edits=False)


def load_translation(path: PathLike) -> Any:
    """Import a file that `translate` wrote, as a module with `Model` and `prepare`."""
    # Each version of the file needs its own module name, by which PyG caches code for a layer.
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
    return import_file(Path(path), f"gdl_kit_translation_{digest}")


def import_file(path: str | Path, name: str) -> ModuleType:
    """Import a generated file, or a user's model or task, as the module `name`."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)  # PyG looks it up there
    source = Path(path).read_bytes()
    for backend in BACKENDS.values():
        backend.before_import(source)
    # exec_module would use cached bytecode, which hides an edit made within the same second.
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return module


def interpret(source_path: PathLike, in_features: int, out_features: int) -> nn.Module:
    """The model as written, in plain torch, called as `model(x, edge_index)`.

    It is slow but simple, and has the same `state_dict` as the translations, so it can check them.
    """
    from gdl_kit.perf._compiler.language.interpreter import Interpreter

    return Interpreter(read_program(find_model(source_path).source), in_features, out_features)


def pair_up(
    modes: Sequence[str], labels: Sequence[str] | None, allowed: Sequence[str]
) -> dict[str, str]:
    """Check the modes and labels, and return each label's mode."""
    modes = [modes] if isinstance(modes, str) else list(modes)
    if labels is None:
        labels = modes
    labels = [labels] if isinstance(labels, str) else list(labels)
    if not modes or any(mode not in allowed for mode in modes):
        raise ValueError(f"modes must be one or more of {', '.join(allowed)}; got {modes}")
    if len(labels) != len(modes):
        raise ValueError(f"expected a label for each of {len(modes)} modes, got {labels}")
    if not all(isinstance(label, str) and label.strip() for label in labels):
        raise ValueError(f"each label must be a text that is not blank, got {labels}")
    if len(set(labels)) != len(labels):
        raise ValueError(f"labels must differ, got {labels}")
    return dict(zip(labels, modes, strict=True))


def find_model(path: PathLike) -> ModelFiles:
    path = Path(path).expanduser().resolve()
    names = ("model.py", "gul.py")
    if path.is_dir():
        for name in names:
            if (path / name).is_file():
                return ModelFiles(path / name, path)
        raise FileNotFoundError(f"{path} holds neither model.py nor gul.py")
    if not path.is_file():
        hint = f". copy_models('.') writes the kit's {path.name}" if path.name in MODELS else ""
        raise FileNotFoundError(f"There is no model at {path}{hint}")
    if path.suffix != ".py":
        raise ValueError(
            f"{path} is not a .py file. In a notebook, %%writefile saves a cell as one."
        )
    return ModelFiles(path, path.parent if path.name in names else path.with_suffix(""))


def write_variants(
    variants: dict[str, str], model: ModelFiles, blocks: bool, *, keep_edits: bool
) -> dict[str, Path]:
    program, texts = read_program(model.source), {}
    paths: dict[str, Path] = {}
    stem = re.sub(r"\W", "_", model.folder.name)  # never plain dgl.py, which would shadow DGL
    suffix = "_blocks" if blocks else ""
    for label, mode in variants.items():
        name = f"{stem}_{slug(label).replace('-', '_')}{suffix}.py"
        if model.folder / name in paths.values():
            raise ValueError(f"two labels would both be written to {name}: make them differ more")
        path = paths[label] = model.folder / name
        if not is_edited(path):
            texts[path] = generate(program, mode, blocks)
        elif not keep_edits:
            raise FileExistsError(f"{path} has been edited. Move it away, or choose another label.")
    model.folder.mkdir(exist_ok=True)
    for path, text in texts.items():
        files.write_text(path, _stamp(text) + text)
    return paths


def is_edited(path: Path) -> bool:
    if not path.exists():
        return False
    first, _, rest = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    return f"{first}\n" != _stamp(rest)


def _stamp(text: str) -> str:
    return _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:8])
