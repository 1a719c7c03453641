"""Reductions over an unsorted index. The last two groups stay empty."""

from typing import Any

import torch
from torch import Tensor

from gdl_kit import ops
from gdl_kit.gaudi._doctor.cases import Case, Given

_EDGES, _FEATURES, _GROUPS = 96, 8, 24
_REDUCTIONS = ("sum", "add", "mean", "mul", "min", "max")
_COMPOSITES = ("softmax", "log_softmax", "logsumexp", "std")


def _reduction(name: str, **options: Any) -> Case:
    return lambda given: getattr(ops, name)(
        given.values(_EDGES, _FEATURES),
        given.index(_EDGES, below=_GROUPS - 2),
        dim=0,
        dim_size=_GROUPS,
        **options,
    )


def _integer_max(given: Given) -> tuple[Tensor, Tensor]:
    src = torch.randint(-(2**30), 2**30, (_EDGES, _FEATURES), generator=given.generator)
    index = given.index(_EDGES, below=_GROUPS - 2)
    return ops.scatter_max(src.to(given.device), index, dim=0, dim_size=_GROUPS)


CASES: dict[str, Case] = {
    **{f"ops.scatter_{how}": _reduction(f"scatter_{how}") for how in _REDUCTIONS + _COMPOSITES},
    "ops.scatter_max:int64": _integer_max,
    "ops.scatter": _reduction("scatter", reduce="mean"),
    "ops.scatter:last-dim": lambda given: ops.scatter(
        given.values(_FEATURES, _EDGES), given.index(_FEATURES, _EDGES, below=_GROUPS), reduce="max"
    ),
    "ops.broadcast": lambda given: ops.broadcast(
        given.index(_EDGES, below=_GROUPS), given.values(_EDGES, _FEATURES), 0
    ),
}
