"""The graph that a profile trains on: one of the kit's, a synthetic one, or a user's file."""

from __future__ import annotations

import os
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

BUNDLED = ("cora", "citeseer", "pubmed", "karate")
SYNTHETIC = "synthetic"
_FIELDS = ("x", "edge_index", "y", "train_mask")


def skewed_graph(nodes: int = 100_000, edges: int = 1_000_000, seed: int = 0) -> Tensor:
    """An unsorted edge list whose in- and out-degrees both have a power-law tail."""
    generator = torch.Generator().manual_seed(seed)
    rank = (torch.rand(2, edges, generator=generator, dtype=torch.float64) ** 2 * nodes).long()
    return torch.randperm(nodes, generator=generator)[rank]


def load_graph(
    source: str | os.PathLike[str], for_training: bool = True
) -> tuple[str, dict[str, Tensor]]:
    """The graph's name, and its `x`, `edge_index`, `y` and `train_mask` as checked tensors."""
    from gdl_kit import datasets

    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"dataset_path is a name or a file, not a {type(source).__name__}. "
            "Save a graph with torch.save(data, 'graph.pt'), and pass that path."
        )
    path, name = Path(source).expanduser(), str(source).strip().lower()
    if path.is_file():
        return path.stem, _checked(_read(path), str(path), for_training)
    if name == SYNTHETIC:
        return name, _checked(_synthetic(), name)
    if name in (*BUNDLED, "cora-public"):
        return name, _checked(datasets.load(name).to_dict(), name)
    what = "is not one graph with labelled nodes" if name in datasets.names() else "was not found"
    raise ValueError(
        f"The data set {str(source)!r} {what}. Name one of {', '.join([*BUNDLED, SYNTHETIC])}, "
        "or a .pt or .npz file."
    )


def count_outputs(y: Tensor) -> int:
    return y.size(1) if y.dim() == 2 else int(y.max()) + 1


def _synthetic() -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(100_000, 128, generator=generator)
    return {"x": x, "edge_index": skewed_graph(), "y": x[:, :16].argmax(1)}


def _read(path: Path) -> Mapping[str, Any]:
    from torch_geometric.data import Data
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    from gdl_kit.datasets import Names

    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} was not written by torch.save or numpy.savez, or is cut short")
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return {key: torch.from_numpy(arrays[key]) for key in _FIELDS if key in arrays}
        torch.serialization.add_safe_globals(
            [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, Names]
        )
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds objects that would have to run code to load. Save only tensors: "
            "torch.save({'x': x, 'edge_index': edge_index, 'y': y}, path)"
        ) from None
    except (RuntimeError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a graph: {error}") from None
    if not isinstance(stored, Data | Mapping):
        raise ValueError(f"{path} holds a {type(stored).__name__}, not a Data or a dict of tensors")
    return stored.to_dict() if isinstance(stored, Data) else stored


def _checked(stored: Mapping[str, Any], where: str, for_training: bool = True) -> dict[str, Tensor]:
    def require(holds: Any, expected: str, got: object) -> None:
        if not holds:
            raise ValueError(f"{where}: expected {expected}, got {got}")

    for key in ("x", "edge_index", "y") if for_training else ("x", "edge_index"):
        require(isinstance(stored.get(key), Tensor), f"a tensor {key!r}", list(stored))
    x, edge_index = (stored[key].detach().to_dense() for key in ("x", "edge_index"))
    require(x.dim() == 2 and x.numel(), "x of shape [nodes, features]", list(x.shape))
    require(x.isfinite().all(), "finite features in x", "NaN or infinity")
    shape = list(edge_index.shape)
    require(len(shape) == 2 and shape[0] == 2, "edge_index of shape [2, edges]", shape)
    require(not edge_index.is_floating_point(), "integers in edge_index", edge_index.dtype)
    edge_index = edge_index.long()
    invalid = edge_index[(edge_index < 0) | (edge_index >= len(x))]
    require(not len(invalid), f"ids from 0 to {len(x) - 1} in edge_index", invalid[:3].tolist())
    if not isinstance(y := stored.get("y"), Tensor):
        return {"x": x.float(), "edge_index": edge_index}
    require(y.shape[:1] == x.shape[:1] and y.dim() <= 2, "a row of y for each node", list(y.shape))
    if y.dim() == 2 and y.size(1) == 1:
        y = y[:, 0]
    y = y.float().view(len(x), -1) if y.is_floating_point() or y.dim() == 2 else y.long()
    labelled = y >= 0 if y.dim() == 1 else y.isfinite().all(1)
    mask = stored.get("train_mask")
    if mask is not None:
        fits = isinstance(mask, Tensor) and mask.shape == x.shape[:1] and mask.max() <= 1
        require(fits, "train_mask with a bool for each node", getattr(mask, "shape", mask))
    mask = labelled if mask is None else mask.bool() & labelled
    require(mask.any() or not for_training, "a labelled node to train on", "none")
    return {
        "x": x.float(),
        "edge_index": edge_index,
        "y": y,
        "train_mask": mask,
        "labelled": labelled,
    }
