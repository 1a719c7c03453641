"""Reads the weights that `gdl-kit serve` is given."""

import math
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any


def warn_unless_finite(source: str | Path, values: dict[str, Any]) -> None:
    import torch

    def is_finite(tensor: torch.Tensor) -> bool:
        return all(map(math.isfinite, tensor.aminmax()))  # isfinite() would make a second table

    names = [
        name
        for name, value in values.items()
        if torch.is_tensor(value)
        and value.is_floating_point()
        and value.layout == torch.strided
        and value.numel() > 0
        and not is_finite(value)
    ]
    if names:
        print(
            f"gdl-kit serve: warning: {source} has NaN or infinite values in {', '.join(names)}. "
            "Answers that depend on them may be null or wrong.",
            file=sys.stderr,
        )


def _seems_truncated(path: Path) -> bool:
    """For a file that does not load: whether it starts as one of torch or safetensors does."""
    with path.open("rb") as file:
        start = file.read(9)
    if len(start) < 9 or start.startswith(b"PK\x03\x04"):
        return not zipfile.is_zipfile(path)  # an archive ends with its table of contents
    return start.endswith(b"\0\0{")  # the length of a header, and then its JSON


def load_weights(path: Path) -> dict[str, Any]:
    """Read a state_dict, without unpickling anything that could run code."""
    import safetensors.torch
    import torch

    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    advice = "Save it with torch.save(model.state_dict(), path), or with safetensors."
    try:
        if zipfile.is_zipfile(path):
            weights = torch.load(path, map_location="cpu", weights_only=True)
        else:  # which also keeps torch's older, unsafe formats out
            weights = safetensors.torch.load_file(path)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds objects that would have to run code to load. {advice}"
        ) from None
    except (RuntimeError, safetensors.SafetensorError) as error:
        if _seems_truncated(path):
            raise ValueError(
                f"{path} is truncated or damaged: it ends after {path.stat().st_size:,} bytes. "
                "Copy or save it again."
            ) from None
        raise ValueError(f"{path} cannot be read as weights ({error}). {advice}") from None
    for wrapper in ("state_dict", "model_state_dict", "model"):  # a training checkpoint
        if isinstance(weights, dict) and isinstance(weights.get(wrapper), dict):
            weights = weights[wrapper]
    if not isinstance(weights, dict) or not all(isinstance(key, str) for key in weights):
        raise ValueError(f"{path} holds a {type(weights).__name__}, not a state_dict. {advice}")
    for prefix in ("module.", "_orig_mod.", "module."):  # left by DDP and by torch.compile
        if weights and all(key.startswith(prefix) for key in weights):
            weights = {key.removeprefix(prefix): value for key, value in weights.items()}
    return weights
