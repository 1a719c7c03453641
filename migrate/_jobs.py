"""Expands the command line's paths into files, each with the place that its result goes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from migrate._engine import SUFFIXES
from migrate._errors import MigrateError
from migrate._writing import default_output

_SKIPPED_FOLDERS = {".git", ".hg", ".ipynb_checkpoints", "__pycache__", "node_modules", "__MACOSX"}
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class Job(NamedTuple):
    source: Path
    target: Path
    is_code: bool = True  # other files are only copied, to complete an output folder
    root: Path | None = None  # the output folder, for whatever was found in a folder
    is_folder: bool = False


def plan(paths: list[Path], output: Path | None, *, in_place: bool) -> list[Job]:
    """List every job before anything is written, so that no output is taken for an input."""
    jobs: list[Job] = []
    paths = list(dict.fromkeys(paths))
    for path in paths:
        if in_place:
            target = path.resolve() if path.is_symlink() else path
        elif output is None:
            target = default_output(path) if path.name or path.is_dir() else path
        elif len(paths) > 1 or (output.is_dir() and not path.is_dir()):
            target = output / Path(os.path.abspath(path)).name
        else:
            target = output
        jobs += _folder_jobs(path, target) if path.is_dir() else [Job(path, target)]
    sources = {os.path.abspath(job.source) for job in jobs if not job.is_folder}
    claimed: dict[str, Job] = {}
    for job in jobs:
        source, destination = os.path.abspath(job.source), os.path.abspath(job.target)
        rival = claimed.setdefault(destination, job)
        if output and os.path.abspath(rival.source) != source:
            raise MigrateError(f"{rival.source} and {job.source} would both go to {job.target}")
        if output and destination != source and destination in sources:
            raise MigrateError(f"the result of {job.source} would replace the input {job.target}")
    return list(claimed.values())


def _folder_jobs(folder: Path, target: Path) -> Iterator[Job]:
    unreadable: list[OSError] = []
    for here, folders, files in os.walk(folder, onerror=unreadable.append):
        layout = Path(here).relative_to(folder)
        yield Job(Path(here), target / layout, is_code=False, root=target, is_folder=True)
        links = [name for name in folders if Path(here, name).is_symlink()]
        folders[:] = sorted(
            name for name in folders if name not in links and _is_input(Path(here, name), target)
        )
        for name in sorted(files + links):
            source = Path(here, name)
            is_code = (
                source.suffix.lower() in SUFFIXES
                and not source.is_symlink()
                and not name.startswith("._")  # macOS resource forks
                and not _is_earlier_output(source)
            )
            yield Job(source, target / layout / name, is_code, root=target)
    # An unreadable folder becomes a job that fails, so it is reported like any other bad input.
    yield from (Job(Path(error.filename), Path(error.filename)) for error in unreadable)


def _is_input(folder: Path, output: Path) -> bool:
    return not (
        folder.name in _SKIPPED_FOLDERS
        or folder.resolve() == output.resolve()
        or _is_earlier_output(folder)
        or any(os.path.exists(folder / marker) for marker in _ENVIRONMENT_MARKERS)
    )


def _is_earlier_output(path: Path) -> bool:
    before, marker, after = path.name.rpartition(".hpu")
    return bool(before and marker) and os.path.exists(path.parent / (before + after))
