"""Point search and coarsening, which cross to the host and back, and the spline ops."""

import torch
from torch import Tensor

from gdl_kit import ops
from gdl_kit.gaudi._doctor.cases import Case, Given

_POINTS, _QUERIES, _CLOUDS, _EDGES = 120, 30, 3, 96


def _cloud(given: Given, count: int = _POINTS) -> Tensor:
    return given.values(count, 3).detach()


def _batch(given: Given, count: int = _POINTS) -> Tensor:
    return given.index(count, below=_CLOUDS, ordered=True)


def _basis(given: Given) -> tuple[Tensor, Tensor]:
    # With closed splines, any coordinate is valid.
    sizes, closed = torch.tensor([[4, 5], [0, 0]]).to(given.device)
    return ops.spline_basis(given.values(_EDGES, 2), sizes, closed, 2)


def _weighting(given: Given) -> Tensor:
    x, weight, basis = given.values(_EDGES, 6), given.values(9, 6, 5), given.values(_EDGES, 4)
    return ops.spline_weighting(x, weight, basis, given.index(_EDGES, 4, below=9))


CASES: dict[str, Case] = {
    "ops.knn": lambda given: ops.knn(
        _cloud(given), _cloud(given, _QUERIES), 4, _batch(given), _batch(given, _QUERIES)
    ),
    "ops.knn_graph": lambda given: ops.knn_graph(_cloud(given), 4, _batch(given)),
    "ops.radius": lambda given: ops.radius(_cloud(given), _cloud(given, _QUERIES), 1.0),
    "ops.radius_graph": lambda given: ops.radius_graph(_cloud(given), 1.0, _batch(given)),
    "ops.nearest": lambda given: ops.nearest(_cloud(given), _cloud(given, _QUERIES)),
    "ops.fps": lambda given: ops.fps(_cloud(given), _batch(given), generator=given.generator),
    "ops.grid_cluster": lambda given: ops.grid_cluster(
        _cloud(given), torch.ones(3).to(given.device)
    ),
    "ops.graclus_cluster": lambda given: ops.graclus_cluster(
        given.index(_EDGES, below=40), given.index(_EDGES, below=40), generator=given.generator
    ),
    "ops.spline_basis": _basis,
    "ops.spline_weighting": _weighting,
}
