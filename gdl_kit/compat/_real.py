"""Finds out which of the real extensions can be used."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gdl_kit._internal.paths import cache_folder

_TIME_LIMIT_S = 120


def unusable(extensions: Iterable[str]) -> tuple[str, ...]:
    places = {name: _place(name) for name in extensions}
    # One extension may import another, so a cached result holds only for this exact set of them.
    state = f"{sys.executable} {_place('torch')} {places}"
    return tuple(
        name
        for name, place in places.items()
        if sys.modules.get(name) is None and not (place and _loads(name, state))
    )


def _place(package: str) -> tuple[str, int] | None:
    """Where a package is installed, and when."""
    try:
        found = importlib.util.find_spec(package)
        return (found.origin, os.stat(found.origin).st_mtime_ns) if found and found.origin else None
    except (ValueError, OSError):
        return None


def _loads(name: str, state: str) -> bool:
    """Tries the import in a child process, since an extension built for another torch can crash."""
    key = hashlib.sha256(state.encode(errors="replace")).hexdigest()[:16]
    known_good = cache_folder() / "extensions" / f"{name}-{key}.loads"
    if known_good.exists():
        return True
    # A failure is not remembered: a fix, such as setting LD_LIBRARY_PATH, may change no file.
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
    environment = {**os.environ, "PYTHONPATH": path, "PT_HPU_AUTOLOAD": "0"}
    command = [sys.executable, "-c", f"import torch, {name}"]
    try:
        subprocess.run(
            command, env=environment, capture_output=True, timeout=_TIME_LIMIT_S, check=True
        )
    except (subprocess.SubprocessError, OSError):
        print(
            f"gdl_kit: {name} is installed but does not load, so the kit stands in for it. "
            f"Run `pip uninstall {name}` to skip this check at each start.",
            file=sys.stderr,
        )
        return False
    with suppress(OSError):
        known_good.parent.mkdir(parents=True, exist_ok=True)
        known_good.touch()
    return True
