"""Copies the handbook's notebooks out of the package, without overwriting a reader's edits."""

import argparse
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gdl_kit._internal.paths import bundled_folder


def add_command(commands: Any) -> None:
    notebooks = commands.add_parser(
        "notebooks",
        help="copy the handbook's notebooks into a folder",
        description="Copy the notebooks into DIR. A file that is already there is never changed.",
    )
    notebooks.add_argument("folder", metavar="DIR", type=Path)
    notebooks.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    copied = copy_handbook(options.folder)
    for name in copied.kept:
        print(f"kept your {name}; move it away and run this again for the handbook's version")
    print(
        f"{len(copied.new)} copied, {len(copied.identical)} already there, {len(copied.kept)} kept"
    )
    print(f"Open them with: jupyter lab {shlex.quote(str(options.folder))}")
    return 0


@dataclass
class Copied:
    """What happened to each file. The paths are relative to the destination."""

    new: list[Path] = field(default_factory=list)
    identical: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)


def copy_handbook(destination: Path) -> Copied:
    if destination.exists() and not destination.is_dir():
        raise NotADirectoryError(f"{destination} is a file; name a folder")
    handbook = bundled_folder("notebooks")
    copied = Copied()
    for source in sorted(handbook.rglob("*")):
        name = source.relative_to(handbook)
        if not source.is_file() or any(part.startswith((".", "__")) for part in name.parts):
            continue
        target = destination / name
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_whole(source, target)
            copied.new.append(name)
        elif target.is_file() and target.read_bytes() == source.read_bytes():
            copied.identical.append(name)
        else:
            copied.kept.append(name)
    return copied


def _copy_whole(source: Path, target: Path) -> None:
    # Half a file would look like the reader's edit next time, and never be repaired.
    try:
        shutil.copyfile(source, target)
    except BaseException:
        target.unlink(missing_ok=True)
        raise
