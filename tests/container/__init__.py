"""A stand-in for Intel's Gaudi container. `python -m tests.container DIR` builds one.

It has what decides whether the first hour works: a Python with pip but no ensurepip, torch beside
it, `hl-smi`, and a bridge (see `bridge/`) whose cards serve one process at a time. The kit takes
that bridge for Intel's. The host does the arithmetic, so it says nothing about a card's kernels.
"""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RELEASE = "1.24.2"

_NOT_IN_THE_LIBRARY = {"ensurepip", "site-packages", "EXTERNALLY-MANAGED"}
_NOT_IN_A_CHECKOUT = shutil.ignore_patterns(".venv", ".peers", ".git", ".*_cache", "__pycache__")
_OUTSIDE_SETTINGS = ("PT_HPU_", "HABANA_", "HLS_", "PYTEST_", "MAKE", "GDL_DEVICE", "PYTHONPATH")


@dataclass
class Container:
    prefix: Path

    @property
    def checkout(self):
        return self.prefix / "gdl-kit"

    @property
    def variables(self):
        return {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            # The counterpart of /usr/local/share/jupyter, which Jupyter always searches.
            "JUPYTER_PATH": str(Path(sys.prefix, "share", "jupyter")),
            # Every dependency is shared, so pip needs no index. It reads "0" as "do not isolate".
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",
        }

    def command(self, *words):
        """A command that runs in the container, in its copy of the project."""
        return [str(self.prefix / "enter"), *words]


def clean_environment(outside=os.environ):
    """An environment, less what would steer a bridge, pytest or make."""
    return {
        name: value for name, value in outside.items() if not name.startswith(_OUTSIDE_SETTINGS)
    }


def build(prefix, modules=(4,)):
    """A container in the folder `prefix`, with a copy of the project and a card for each module."""
    container = Container(Path(prefix).resolve())
    python = _make_python(container.prefix)
    program = "import site; print(site.getsitepackages()[0])"
    site = Path(subprocess.check_output([python, "-I", "-c", program], text=True).strip())
    install_bridge(site, modules)
    shared = [folder for folder in sys.path if folder.endswith("-packages")]
    (site / "shared.pth").write_text("\n".join(shared) + "\n")

    hl_smi = shlex.join([str(python), str(site / "habana_frameworks" / "torch" / "_driver.py")])
    _write_script(container.prefix / "bin" / "hl-smi", f'exec {hl_smi} "$@"')
    exports = [f"export {name}={shlex.quote(value)}" for name, value in container.variables.items()]
    enter = [*exports, f"cd {shlex.quote(str(container.checkout))}", 'exec "${@:-bash}"']
    _write_script(container.prefix / "enter", "\n".join(enter))
    shutil.copytree(ROOT, container.checkout, ignore=_NOT_IN_A_CHECKOUT)
    return container


def install_bridge(site, modules=(4,), built_for=None):
    """Put the bridge and the media loader in `site`. `built_for` defaults to the running torch."""
    shutil.copytree(HERE / "bridge", site, ignore=_NOT_IN_A_CHECKOUT, dirs_exist_ok=True)
    package = site / "habana_frameworks" / "torch"
    (package / "required_version.txt").write_text(built_for or importlib.metadata.version("torch"))
    (package / "cards").mkdir()
    for module in modules:
        (package / "cards" / str(module)).touch()
    information = site / f"habana_torch_plugin-{RELEASE}.dist-info"
    information.mkdir()
    (information / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: habana-torch-plugin\nVersion: {RELEASE}\n"
    )
    (information / "entry_points.txt").write_text(
        "[torch.backends]\ndevice_backend = habana_frameworks.autoload:load\n"
    )


def _make_python(prefix):
    """Python looks for its library beside its executable, so a copy of that gets ours."""
    base, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    own_library = prefix / library.relative_to(base)
    own_library.mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name not in _NOT_IN_THE_LIBRARY:
            (own_library / entry.name).symlink_to(entry)
    for shared_object in library.parent.glob("*.so*"):  # some builds find them by a relative path
        (own_library.parent / shared_object.name).symlink_to(shared_object)
    (prefix / "include").symlink_to(base / "include")  # Intel's images have python3-dev
    python = prefix / "bin" / "python3"
    python.parent.mkdir()
    shutil.copy(Path(sys.executable).resolve(), python)
    return python


def _write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
