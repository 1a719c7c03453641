"""Writes that never leave half a file."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_destination(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a folder; give a file name")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which becomes `path` if the block succeeds.

    After a failure, an earlier file of that name is still whole.
    """
    check_destination(path)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
