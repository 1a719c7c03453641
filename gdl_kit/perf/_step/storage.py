"""Reads and writes step profiles."""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path

from gdl_kit._internal import files
from gdl_kit.perf._step.result import StepProfile

FORMAT = "gdl_kit.step_profile"
VERSION = 1


def save(profile: StepProfile, path: str | os.PathLike[str]) -> None:
    document = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(profile)}
    files.write_text(Path(path), json.dumps(document, indent=1, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> StepProfile:
    from gdl_kit.perf._stored.schemas import StoredStepProfile, read

    stored = read(Path(path), StoredStepProfile, "a saved step profile", FORMAT, VERSION)
    return StepProfile(**dict(stored))
