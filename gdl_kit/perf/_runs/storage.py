"""Reads and writes results."""

from __future__ import annotations

import dataclasses
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from gdl_kit._internal import files
from gdl_kit.perf._runs.results import Results, Run, identity
from gdl_kit.perf._stored.names import slug

FORMAT = "gdl_kit.perf_results"
VERSION = 2
RESULTS = "results.json"  # in a model's folder
_ADDED_IN_VERSION_2 = (
    "graphs", "changes", "notes", "warm_up_ms", "output_difference", "gradient_difference",
    "pitfalls",
)  # fmt: skip


def save(results: Iterable[Run], path: Path) -> None:
    files.check_destination(path)
    runs = [_as_object(run, path) for run in results]
    # Results that need nothing of version 2 stay readable by the releases that know only version 1.
    version = 2 if any(name in run for run in runs for name in _ADDED_IN_VERSION_2) else 1
    lines = [json.dumps(run, allow_nan=False) for run in runs]
    opening = f'{{"format": "{FORMAT}", "version": {version}, "runs": [\n'
    files.write_text(path, opening + ",\n".join(lines) + "\n]}\n")


def load(path: Path) -> list[Run]:
    from gdl_kit.perf._stored.schemas import StoredResults, read

    stored = read(path, StoredResults, "a file of results", FORMAT, VERSION)
    runs = []
    for row in stored.runs:
        fields = dict(row)
        fields["trace"] = _find_trace(path, row.trace)
        runs.append(Run(**fields))
    return runs


def add(run: Run, path: Path, is_new: bool) -> Run:
    """Merge one run into a file that other processes may write too, and return it as stored.

    `is_new` is true for a run's first repeat. A successful earlier run that it replaces is then
    moved to `NAME.earlier.json`.
    """
    with FileLock(path.with_name(f".{path.name}.lock")):
        stored = load(path) if path.exists() else []
        replaced = [old for old in stored if identity(old) == identity(run) and old.status == "ok"]
        if is_new and replaced:
            earlier = path.with_name(f"{path.stem}.earlier.json")
            save(Results([*(load(earlier) if earlier.exists() else []), *replaced]), earlier)
        save(Results([*stored, run]), path)
    trace = run.trace and (_trace_folder(path) / _trace_name(run)).absolute()
    return dataclasses.replace(run, trace=trace)


def _trace_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}.traces")


def _find_trace(path: Path, name: str | None) -> Path | None:
    if name is None:
        return None
    trace = _trace_folder(path) / name
    return trace.absolute() if trace.is_file() and not trace.is_symlink() else None


def _trace_name(run: Run) -> str:
    parts = run.model, run.dataset, run.batch_size, run.label, run.machine, run.device
    return slug(" ".join(map(str, parts))) + ".json.gz"


def _as_object(run: Run, path: Path) -> dict[str, Any]:
    name = None
    if run.trace is not None and run.trace.is_file():
        name = _trace_name(run)
        target = _trace_folder(path) / name
        if not (target.exists() and target.samefile(run.trace)):
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(run.trace, target)
    fields = {**dataclasses.asdict(run), "trace": name}
    unused = [added for added in _ADDED_IN_VERSION_2 if fields[added] == getattr(Run, added)]
    return {key: value for key, value in fields.items() if key not in unused}
