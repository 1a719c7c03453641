"""Reads the files of offline Weights & Biases runs, which its Python API gets only from a server.

A file is a LevelDB-style log: blocks of 32 KiB, holding checksummed pieces of protobuf records.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SIGNATURE = b":W&B\xe1\xbe\x00"  # a name, a magic number and the format's version
_BLOCK = 32768
_PIECE = struct.Struct("<IHB")  # checksum, length, kind
_WHOLE, _LAST = 1, 4  # the kinds of piece that end a record


@dataclass
class _Run:
    job_type: str = ""
    started: int = 0
    finished: bool = False
    config: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)


def read_wandb_runs(folder: str | os.PathLike[str]) -> list[_Run]:
    """The runs under `folder`, oldest first. It uses no network.

    Each has `job_type`, `config`, `history` (a dict for each row), `summary` and `finished`, which
    is False if the run failed, was killed or is still going. The summary holds the last value that
    was logged or assigned; rules set with `define_metric` are not applied. Nested keys are joined
    with dots.
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"expected a folder of W&B runs, but {folder} is not a folder")
    # W&B links latest-run to one of the other folders.
    paths = {path.resolve() for path in Path(folder).rglob("run-*.wandb")}
    return sorted(map(_read_run, sorted(paths)), key=lambda run: run.started)


def _read_run(path: Path) -> _Run:
    from wandb.proto import wandb_internal_pb2

    run = _Run()
    for data in _records(path):
        record = wandb_internal_pb2.Record.FromString(data)  # type: ignore[attr-defined]
        kind = record.WhichOneof("record_type")
        if kind == "run":
            run.job_type, run.started = record.run.job_type, record.run.start_time.ToNanoseconds()
            run.config.update(_values(record.run.config.update))
        elif kind == "config":
            run.config.update(_values(record.config.update))
        elif kind == "history":
            run.history.append(_values(record.history.item))
            run.summary.update(run.history[-1])
        elif kind == "summary":
            run.summary.update(_values(record.summary.update))
        elif kind == "exit":
            run.finished = record.exit.exit_code == 0
    return run


def _values(items: Iterable[Any]) -> dict[str, Any]:
    named = ((item.key or ".".join(item.nested_key), item.value_json) for item in items)
    return {key: json.loads(text) for key, text in named if key.partition(".")[0] != "_wandb"}


def _records(path: Path) -> Iterator[bytes]:
    data = path.read_bytes()
    if not _SIGNATURE.startswith(data[: len(_SIGNATURE)]):
        raise ValueError(f"{path} is not a W&B run in a format that this reader knows")
    position, pieces = len(_SIGNATURE), []
    while True:
        if (room := -position % _BLOCK) < _PIECE.size:
            position += room
        start = position + _PIECE.size
        if start > len(data):
            return
        checksum, length, kind = _PIECE.unpack_from(data, position)
        position = start + length
        if position > len(data):  # cut short: the run was killed, or is still being written
            return
        if zlib.crc32(data[start - 1 : position]) != checksum:  # of the kind and the piece
            raise ValueError(f"{path} is damaged near byte {start}")
        pieces.append(data[start:position])
        if kind in (_WHOLE, _LAST):
            yield b"".join(pieces)
            pieces = []
