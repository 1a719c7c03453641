"""Loads a model and a graph for `gdl-kit serve`, from the same files that `profile` takes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit.perf._compiler import translation

if TYPE_CHECKING:
    from torch import Tensor


def load_model_to_serve(name: str, scratch: Path) -> Any:
    """A module with `Model` and `HOPS`, from the name of one of the kit's models or from a path.

    A model in the unified language is first translated for sampled blocks, into the folder
    `scratch`. Any other file is imported as it is.
    """
    shipped = name in translation.MODELS and not Path(name).exists()
    path = translation.copy_models(scratch, name)[name] if shipped else name
    source = translation.find_model(path).source
    if re.search(rb"(?m)^\s*(from|import) gdl_kit\.perf\b.*\bgul\b", source.read_bytes()):
        model = translation.ModelFiles(source, scratch / "served")
        written = translation.write_variants({"kit": "kit"}, model, blocks=True, keep_edits=False)
        source = written["kit"]
    try:
        code = translation.load_translation(source)
    except Exception as error:
        raise ValueError(f"{source} cannot be imported: {type(error).__name__}: {error}") from None
    if not hasattr(code, "Model") or not isinstance(getattr(code, "HOPS", None), int):
        raise ValueError(
            f"{source} must define a gul.Model, or Model(in_features, out_features) and HOPS"
        )
    return code


def load_graph_to_serve(source: str) -> tuple[Tensor, Tensor, int | None]:
    """`x`, `edge_index`, and the number of outputs that the labels imply, if there are labels."""
    from gdl_kit.perf._runs.graphs import count_outputs, load_graph

    _, data = load_graph(source, for_training=False)
    outputs = count_outputs(data["y"]) if "y" in data else None
    return data["x"], data["edge_index"], outputs
