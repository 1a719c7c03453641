"""Creates .venv and installs the project in it, with the standard library alone.

Beside Intel's Gaudi software the environment borrows the torch that is there. The bridge loads only
with that build, so pip is held to it and fails rather than replace it.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TORCH = "torch==2.13.0"
# NumPy too: Intel's torch is compiled against the one that it ships with.
BORROWED = ("torch", "numpy")


def bridge_site() -> Path | None:
    """The folder that holds Intel's bridge. The media loader makes a `habana_frameworks` too."""
    package = importlib.util.find_spec("habana_frameworks")
    places = package.submodule_search_locations if package else None
    for place in places or []:
        if Path(place, "torch", "__init__.py").is_file():
            return Path(place).parent
    return None


def borrow_installed_packages(environment: Path, bridge: Path) -> list[str]:
    """Let the environment see this interpreter's packages; returns the versions to hold."""
    folders = [bridge]
    pins = []
    for name in BORROWED:
        try:
            package = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            if name == "torch":
                sys.exit(
                    f"{sys.executable} has Intel's Gaudi software but no torch. "
                    "Install the torch of that Gaudi release first, or use Intel's container."
                )
            continue
        pins.append(f"{name}=={package.version}")
        folders.append(Path(str(package.locate_file(""))))
    # A .pth file, since --system-site-packages misses a Gaudi stack that is itself in a venv.
    own = sysconfig.get_path("purelib", "posix_prefix", {"base": str(environment)})
    lines = [f"import site; site.addsitedir({str(f)!r})\n" for f in dict.fromkeys(folders)]
    Path(own, "gaudi.pth").write_text("".join(lines))
    return pins


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def pip_for(environment: Path) -> list[str]:
    """The command of a pip that installs into the environment."""
    python = str(environment / "bin" / "python")
    if succeeds(python, "-m", "pip", "--version") or succeeds(python, "-m", "ensurepip"):
        return [python, "-m", "pip"]
    # Debian and Ubuntu ship ensurepip apart, in python3-venv, which Intel's images leave out.
    outer = [sys.executable, "-m", "pip", "--python", python]
    if succeeds(*outer, "--version"):
        return outer
    sys.exit(
        f"{sys.executable} has neither ensurepip nor pip 22.3 or later, so nothing can be "
        "installed. On Debian and Ubuntu: apt install python3-venv"
    )


def install(environment: Path, project: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 - this runs before anything else checks
        sys.exit(
            f"gdl-kit needs Python 3.10 or later; {sys.executable} is {sys.version.split()[0]}. "
            "Name another: make install PYTHON=python3.11"
        )
    if not (environment / "bin" / "python").exists():
        venv.create(environment, symlinks=True)
    pip = pip_for(environment)
    bridge = bridge_site()
    pins = borrow_installed_packages(environment, bridge) if bridge else [TORCH]
    print(f"Installing into {environment}, with {', '.join(pins)}", flush=True)
    command = [*pip, "install", "--quiet", "pip", *pins, "--editable", project]
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit("pip failed, for the reason above. Run make again once that is mended.")


if __name__ == "__main__":
    install(ROOT / ".venv", ".[dev]")
