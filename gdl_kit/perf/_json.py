"""Versioned JSON files, checked field by field as they are read."""

from __future__ import annotations

import json
import reprlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gdl_kit.perf._step.breakdown import PHASES
from gdl_kit.perf._step.result import OperatorTime

MAX_BYTES = 200_000_000

Rule = tuple[str, Callable[[Any], bool]]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.maxsize  # false for NaN too


def is_amount(value: Any) -> bool:
    return is_number(value) and value >= 0


def is_list(value: Any, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(of, value))


def optional(rule: Rule) -> Rule:
    return f"null or {rule[0]}", lambda v: v is None or rule[1](v)


TEXT: Rule = ("text", lambda v: isinstance(v, str))
AMOUNT: Rule = ("a number, 0 or more", is_amount)
TIMES: Rule = ("a list of times", lambda v: is_list(v, is_amount))
OBJECTS: Rule = ("a list of objects", lambda v: is_list(v, lambda row: isinstance(row, dict)))
CLOCK: Rule = ("'host' or 'device'", lambda v: v in ("host", "device"))
TEXTS: Rule = (
    "an object of texts",
    lambda v: isinstance(v, dict) and all(isinstance(item, str) for item in v.values()),
)
_OPERATOR: dict[str, Rule] = {
    "phase": (f"one of {PHASES}", lambda v: v in PHASES),
    "category": TEXT,
    "operator": TEXT,
    "calls": AMOUNT,
    "time_ms": AMOUNT,
}


def read_document(path: Path, kind: str, format_name: str, newest: int) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for {kind}")
    content = path.read_bytes()  # given bytes, json copes with a byte-order mark and UTF-16
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise ValueError(f'{path} is not {kind}: it lacks "format": "{format_name}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{path}: 'version' must be a whole number from 1, got {version!r}")
    if version > newest:
        raise ValueError(
            f"{path} has format version {version}, and this gdl_kit reads up to {newest}: "
            "upgrade gdl-kit"
        )
    return document


def checked(source: dict[str, Any], rules: dict[str, Rule], place: str) -> dict[str, Any]:
    """The fields that the rules name, with tuples for lists and `operators` as `OperatorTime`."""
    fields = {}
    for key, (expected, holds) in rules.items():
        if key not in source:
            raise ValueError(f"{place}: {key!r} is missing")
        value = source[key]
        if not holds(value):
            raise ValueError(f"{place}: {key!r} must be {expected}, got {reprlib.repr(value)}")
        fields[key] = tuple(value) if isinstance(value, list) else value
    if "operators" in fields:
        fields["operators"] = tuple(
            OperatorTime(**checked(row, _OPERATOR, f"{place}, operators[{index}]"))
            for index, row in enumerate(fields["operators"])
        )
    return fields
