"""What a profile trains on: one of the kit's data sets, a synthetic graph, or a user's file."""

from __future__ import annotations

import os
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from gdl_kit.perf._runs.graph_checks import checked_graph, checked_graphs

Graphs = dict[str, Tensor] | list[dict[str, Tensor]]

BUNDLED = ("cora", "citeseer", "pubmed", "karate")
BUNDLED_SETS = ("mutag", "freesolv", "solubility", "qm9-small")
SYNTHETIC = "synthetic"
_FIELDS = ("x", "edge_index", "y", "train_mask", "edge_attr", "edge_weight", "pos")


def skewed_graph(nodes: int = 100_000, edges: int = 1_000_000, seed: int = 0) -> Tensor:
    """An unsorted edge list whose in- and out-degrees both have a power-law tail."""
    generator = torch.Generator().manual_seed(seed)
    rank = (torch.rand(2, edges, generator=generator, dtype=torch.float64) ** 2 * nodes).long()
    return torch.randperm(nodes, generator=generator)[rank]


def load_data(source: str | os.PathLike[str], for_training: bool = True) -> tuple[str, Graphs]:
    """The data set's name, and the checked tensors of its one graph, or of each of many."""
    from gdl_kit import datasets

    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"dataset_path is a name or a file, not a {type(source).__name__}. Save a graph with "
            "torch.save(data, 'graph.pt'), or many with torch.save(list(dataset), 'graphs.pt'), "
            "and pass that path."
        )
    path, name = Path(source).expanduser(), str(source).strip().lower()
    stored: Any = None
    where = name
    if path.is_file():
        name, where, stored = path.stem, str(path), _read(path)
    elif name == SYNTHETIC:
        stored = _synthetic()
    elif name in (*BUNDLED, "cora-public"):
        stored = datasets.load(name).to_dict()
    elif name in datasets.names(downloads=True):
        loaded = datasets.load(name)
        if isinstance(loaded, InMemoryDataset):
            stored = [graph.to_dict() for graph in loaded]
    if isinstance(stored, list):
        return name, checked_graphs(stored, where, for_training)
    if stored is not None:
        return name, checked_graph(stored, where, for_training)
    what = "has no labelled nodes or graphs" if name in datasets.names() else "was not found"
    raise ValueError(
        f"The data set {str(source)!r} {what}. Name one of "
        f"{', '.join([*BUNDLED, SYNTHETIC, *BUNDLED_SETS])}, or a .pt or .npz file."
    )


def load_graph(
    source: str | os.PathLike[str], for_training: bool = True
) -> tuple[str, dict[str, Tensor]]:
    """As `load_data`, for callers that need one graph."""
    name, data = load_data(source, for_training)
    if isinstance(data, list):
        raise ValueError(f"The data set {str(source)!r} is not one graph with labelled nodes.")
    return name, data


def sizes_of(data: Graphs) -> tuple[int, int | None, int | None]:
    """The numbers of node features, of outputs and of edge features. None if there are none."""
    graphs = data if isinstance(data, list) else [data]
    first = graphs[0]
    outputs = count_outputs(torch.cat([graph["y"] for graph in graphs])) if "y" in first else None
    edge_features = _width(first["edge_attr"]) if "edge_attr" in first else None
    return _width(first["x"]) if "x" in first else 0, outputs, edge_features


def _width(features: Tensor) -> int:
    return features.size(-1) if features.dim() > 1 else 1


def count_outputs(y: Tensor) -> int:
    return y.size(1) if y.dim() == 2 else int(y.max()) + 1


def _synthetic() -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(100_000, 128, generator=generator)
    return {"x": x, "edge_index": skewed_graph(), "y": x[:, :16].argmax(1)}


def _read(path: Path) -> Mapping[str, Any] | list[Mapping[str, Any]]:
    from gdl_kit.datasets import Names

    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} was not written by torch.save or numpy.savez, or is cut short")
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                found = {key: torch.from_numpy(arrays[key]) for key in _FIELDS if key in arrays}
                for key in arrays.keys() - found.keys():
                    with suppress(ValueError, TypeError):  # names and other objects are no inputs
                        found[key] = torch.from_numpy(arrays[key])
                return found
        torch.serialization.add_safe_globals(
            [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, Names]
        )
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} holds objects that would have to run code to load. Save only tensors: "
            "torch.save({'x': x, 'edge_index': edge_index, 'y': y}, path), or for many graphs, "
            "torch.save([graph.to_dict() for graph in dataset], path)"
        ) from None
    except (RuntimeError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a graph: {error}") from None
    if not isinstance(stored, list | tuple):
        return _fields(stored, path)
    if isinstance(stored, tuple) and len(stored) > 1 and _is_slices(stored[1]):
        collated = InMemoryDataset()  # the file is one that such a data set keeps in `processed`
        collated.data, collated.slices = Data(**_fields(stored[0], path)), stored[1]
        stored = collated
    return [_fields(graph, path) for graph in stored]


def _is_slices(stored: Any) -> bool:
    return isinstance(stored, Mapping) and all(
        isinstance(bounds, Tensor) and bounds.dim() == 1 for bounds in stored.values()
    )


def _fields(graph: Any, path: Path) -> Mapping[str, Any]:
    if not isinstance(graph, Data | Mapping):
        raise ValueError(f"{path} holds a {type(graph).__name__}, not a Data or a dict of tensors")
    return graph.to_dict() if isinstance(graph, Data) else graph
