"""Reads and writes step profiles."""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path

from gdl_kit.perf import _files, _json
from gdl_kit.perf._step.result import StepProfile

FORMAT = "gdl_kit.step_profile"
VERSION = 1

_PROFILE: dict[str, _json.Rule] = {
    "label": _json.TEXT,
    "device": _json.TEXT,
    "warmup_ms": _json.TIMES,
    "times_ms": ("a list of one or more times", lambda v: _json.TIMES[1](v) and v != []),
    "peak_bytes": _json.AMOUNT,
    "baseline_bytes": _json.optional(_json.AMOUNT),
    "peak_operator": _json.optional(_json.TEXT),
    "memory_curve": ("a list of numbers", lambda v: _json.is_list(v, _json.is_number)),
    "clock": _json.CLOCK,
    "operators": _json.OBJECTS,
    "environment": _json.TEXTS,
}


def save(profile: StepProfile, path: str | os.PathLike[str]) -> None:
    document = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(profile)}
    _files.write_text(Path(path), json.dumps(document, indent=1, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> StepProfile:
    document = _json.read_document(Path(path), "a saved step profile", FORMAT, VERSION)
    return StepProfile(**_json.checked(document, _PROFILE, str(path)))
