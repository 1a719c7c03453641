"""Loads a model and its data for `gdl-kit serve`, from the same files that `profile` takes."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from gdl_kit.perf._compiler import translation
from gdl_kit.perf._runs.model_file import is_in_model_language, load_model_file

if TYPE_CHECKING:
    from gdl_kit.perf._runs.graphs import Graphs


def load_model_to_serve(name: str, scratch: Path) -> ModuleType:
    """The model's file, imported, from the name of one of the kit's models or from a path.

    A model in the unified language is first translated for sampled blocks, into the folder
    `scratch`. Any other file is imported as it is.
    """
    shipped = name in translation.MODELS and not Path(name).exists()
    path = translation.copy_models(scratch, name)[name] if shipped else name
    source = translation.find_model(path).source
    if is_in_model_language(source):
        model = translation.ModelFiles(source, scratch / "served")
        written = translation.write_variants({"kit": "kit"}, model, blocks=True, keep_edits=False)
        source = written["kit"]
    return load_model_file(source)


def load_data_to_serve(source: str) -> tuple[Graphs, tuple[int, int | None, int | None]]:
    """One graph or a list of many, and the sizes that `build_model` takes."""
    from gdl_kit.perf._runs.graphs import load_data, sizes_of

    _, data = load_data(source, for_training=False)
    return data, sizes_of(data)
