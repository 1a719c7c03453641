"""GNNPerf's first step: one model, written out for each back end."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gdl_kit.perf import _files
from gdl_kit.perf._compiler.language.source import read_program
from gdl_kit.perf._compiler.lowering.module import BACKENDS, generate
from gdl_kit.perf._runs.frameworks import import_file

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
            _files.write_text(target, source.read_text(encoding="utf-8"))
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
        labels: a name for each; None takes the modes' own.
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
    # A name for each version: PyG caches what it generates for a layer by the module's name.
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
    return import_file(Path(path), f"gdl_kit_translation_{digest}")


def interpret(source_path: PathLike, in_features: int, out_features: int) -> nn.Module:
    """The model as written, in plain torch, called as `model(x, edge_index)`.

    It is slow and obvious, and has the `state_dict` of every translation: use it to check them.
    """
    from gdl_kit.perf._compiler.language.interpreter import Interpreter

    return Interpreter(read_program(find_model(source_path).source), in_features, out_features)


def pair_up(
    modes: Sequence[str], labels: Sequence[str] | None, allowed: Sequence[str]
) -> dict[str, str]:
    """Each label's mode."""
    modes = [modes] if isinstance(modes, str) else list(modes)
    labels = modes if labels is None else [labels] if isinstance(labels, str) else list(labels)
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
        hint = f". copy_models('.') writes the kit's {path.name}" * (path.name in MODELS)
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
    for label, mode in variants.items():
        name = f"{stem}_{_files.slug(label).replace('-', '_')}{'_blocks' * blocks}.py"
        if model.folder / name in paths.values():
            raise ValueError(f"two labels would both be written to {name}: make them differ more")
        path = paths[label] = model.folder / name
        if not is_edited(path):
            texts[path] = generate(program, mode, blocks)
        elif not keep_edits:
            raise FileExistsError(f"{path} has been edited. Move it away, or choose another label.")
    model.folder.mkdir(exist_ok=True)
    for path, text in texts.items():
        _files.write_text(path, _stamp(text) + text)
    return paths


def is_edited(path: Path) -> bool:
    if not path.exists():
        return False
    first, _, rest = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    return f"{first}\n" != _stamp(rest)


def _stamp(text: str) -> str:
    return _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:8])
