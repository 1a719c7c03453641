"""Which modes suit a model's file: the model language's back ends, or a torch model's variants."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.model_file import is_in_model_language
from gdl_kit.perf._runs.variants import (
    CHANGES,
    OWN,
    STOCK,
    VARIANTS,
    in_usual_order,
    usual_variants,
)


def label_modes(modes: Sequence[str], labels: Sequence[str] | None) -> dict[str, str]:
    """Check the modes and labels, and return each label's mode."""
    given = [modes] if isinstance(modes, str) else list(modes)
    ordered = [in_usual_order(str(mode)) for mode in given]
    known = (*BACKENDS, OWN, *VARIANTS)
    if not ordered or any(mode not in known for mode in ordered):
        raise ValueError(
            f"modes must be one or more of {', '.join(BACKENDS)} for a model in the model "
            f"language, or of {', '.join([STOCK, *CHANGES, OWN])} for a torch model, where a "
            f"name such as converted+compiled combines changes; got {given}"
        )
    return translation.pair_up(ordered, labels, known)


def usual_modes(source: Path, device: str, in_batches: bool) -> list[str]:
    if not is_in_model_language(source):
        return usual_variants(device, in_batches)
    on_gaudi = device == "hpu"
    return [mode for mode, kind in BACKENDS.items() if not (on_gaudi and kind.why_not_on_gaudi)]
