"""The fields of the stored JSON files. This module loads pydantic: import it only to read."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, WrapValidator

from gdl_kit._internal.validation import validate
from gdl_kit.perf._step.result import OperatorTime

MAX_BYTES = 200_000_000

Schema = TypeVar("Schema", bound=BaseModel)


def _number(**bounds: Any) -> Any:
    return Field(strict=True, allow_inf_nan=False, le=sys.maxsize, **bounds)


def _check_without_converting(value: Any, check: Callable[[Any], Any]) -> Any:
    """pydantic would turn 3 into 3.0, and the file would change when it is saved again."""
    check(value)
    return value


_UNCONVERTED = WrapValidator(_check_without_converting)
Number = Annotated[float, _number(ge=-sys.maxsize), _UNCONVERTED]
NonNegative = Annotated[float, _number(ge=0), _UNCONVERTED]
Positive = Annotated[float, _number(gt=0), _UNCONVERTED]
Count = Annotated[int, Field(strict=True, ge=1)]
Clock = Literal["host", "device"]


class StoredOperator(BaseModel):
    phase: Literal["forward", "backward", "optimizer"]
    category: str
    operator: str
    calls: NonNegative
    time_ms: NonNegative


Operator = Annotated[StoredOperator, AfterValidator(lambda row: OperatorTime(**dict(row)))]


class StoredStepProfile(BaseModel):
    label: str
    device: str
    warmup_ms: tuple[NonNegative, ...]
    times_ms: Annotated[tuple[NonNegative, ...], Field(min_length=1)]
    peak_bytes: NonNegative
    baseline_bytes: NonNegative | None
    peak_operator: str | None
    memory_curve: tuple[Number, ...]
    clock: Clock
    operators: tuple[Operator, ...]
    environment: dict[str, str]


class StoredRun(BaseModel):
    machine: str
    device: str
    model: str
    dataset: str
    label: str
    mode: str
    batch_size: Count | None
    status: Literal["ok", "crashed", "timed out", "out of memory", "unavailable"]
    error: str
    nodes: NonNegative
    edges: NonNegative
    setup_ms: tuple[NonNegative, ...]
    first_epoch_ms: tuple[NonNegative, ...]
    repeats_ms: tuple[Annotated[tuple[Positive, ...], Field(min_length=1)], ...]
    inference_ms: tuple[Positive, ...]
    peak_bytes: NonNegative | None
    utilisation: NonNegative | None
    fingerprint: tuple[Number, ...]
    clock: Clock
    operators: tuple[Operator, ...]
    environment: dict[str, str]
    # A bare name, so that a file from someone else cannot point the explorer at other files.
    trace: Annotated[str, Field(pattern=r"^[a-z0-9_-]+\.json\.gz$")] | None
    # Version 2 added the rest.
    graphs: Count = 1
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warm_up_ms: tuple[NonNegative, ...] = ()
    output_difference: NonNegative | None = None
    gradient_difference: NonNegative | None = None
    pitfalls: tuple[str, ...] = ()


class StoredResults(BaseModel):
    runs: list[StoredRun]


class _Header(BaseModel):
    version: Count


def read(path: Path, schema: type[Schema], kind: str, format_name: str, newest: int) -> Schema:
    """Read and check a file of the format `format_name`, in a version up to `newest`.

    Any other file raises a ValueError, in which `kind` says what the file should have been.
    """
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for {kind}")
    content = path.read_bytes()
    try:
        document = json.loads(content)  # unlike pydantic, it reads a byte-order mark and UTF-16
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise ValueError(f'{path} is not {kind}: it lacks "format": "{format_name}"')
    version = validate(_Header, document, path).version
    if version > newest:
        raise ValueError(
            f"{path} has format version {version}, and this gdl_kit reads up to {newest}: "
            "upgrade gdl-kit"
        )
    return validate(schema, document, path)
