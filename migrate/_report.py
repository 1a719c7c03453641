"""The JSON report. Other programs read it, so any change but a new key needs a new version."""

import json
from dataclasses import asdict
from pathlib import Path

from migrate._result import Result
from migrate._writing import write_safely

VERSION = 1


def write_report(path: Path, results: list[Result]) -> Path | None:
    """Replace an earlier report; keep any other file as a backup, and return that."""
    files = [
        {
            "path": str(result.path),
            "status": result.status,
            "changes": [asdict(change) for change in result.changes],
            "warnings": [asdict(warning) for warning in result.warnings],
        }
        for result in results
    ]
    text = json.dumps({"version": VERSION, "files": files}, indent=2) + "\n"
    return write_safely(path, text.encode(), keep_old=not _is_report(path))


def _is_report(path: Path) -> bool:
    try:
        return path.is_file() and set(json.loads(path.read_bytes())) == {"version", "files"}
    except (OSError, ValueError, TypeError):
        return False
