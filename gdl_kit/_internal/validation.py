"""Checks stored JSON with pydantic, which loads only when a file is read."""

import functools
import reprlib
from typing import Any, TypeVar

Schema = TypeVar("Schema")


def validate(schema: type[Schema], document: Any, source: object) -> Schema:
    """Build `schema` from `document`, or raise a ValueError that names `source` and the field."""
    from pydantic import ValidationError

    try:
        return _adapter(schema).validate_python(document)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    field = "".join(steps).removeprefix(".") or "the whole"
    if first["type"] == "missing":
        raise ValueError(f"{source}: {field!r} is missing")
    value = reprlib.repr(first["input"])
    raise ValueError(f"{source}: {field!r} cannot be {value}. {first['msg']}.")


@functools.cache
def _adapter(schema: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(schema)
