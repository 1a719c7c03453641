"""Where the user's program was, without the frames of the machinery that runs it."""

import linecache
import os
import re
import sys
import traceback
from pathlib import Path

from gdl_kit.gaudi._audit.sources import NOWHERE, Owner, label, owner_of_frame

_GAUDI = Path(__file__).parent.parent
_MACHINERY = (
    *(f"{_GAUDI / name}{os.sep}" for name in ("_dry_run", "_audit")),
    f"{os.sep}IPython{os.sep}",
    f"{os.sep}torch{os.sep}_compile.py",  # wraps the audit's hook
    f"{os.sep}torch{os.sep}_ops.py",
    f"{os.sep}torch{os.sep}_dynamo{os.sep}eval_frame.py",
)


def _is_machinery(file: str) -> bool:
    return any(part in file for part in _MACHINERY)


def user_traceback(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        link = pending.pop()
        link.stack[:] = [frame for frame in link.stack if not _is_machinery(frame.filename)]
        chained = [link.__cause__, link.__context__, *(getattr(link, "exceptions", None) or [])]
        pending += [other for other in chained if other is not None]
    return "".join(whole.format())


def user_location() -> str:
    """The innermost line of the user's own on the present stack."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if owner_of_frame(frame) is Owner.USER:
            return f"{label(frame.f_code.co_filename)}:{line}"
    return NOWHERE


def from_native_stacks(dump: str) -> str | None:
    """faulthandler's dump of a crashed or stuck process, in the order of a traceback."""
    lines = []
    for file, line, name in reversed(re.findall(r'File "(.*)", line (\d+) in (.*)', dump)):
        if not _is_machinery(file) and file != "<string>":
            lines.append(f'  File "{file}", line {line}, in {name}\n')
            if source := linecache.getline(file, int(line)).strip():
                lines.append(f"    {source}\n")
    return "".join(["Stack (most recent call last):\n", *lines]) if lines else None
