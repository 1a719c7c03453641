"""An `hpu` device in host memory, behind a stand-in for Intel's `habana_frameworks`.

`shim/` is the device, in C++. `bridge/` goes on `sys.path`; importing the package in it starts the
device, so a worker that multiprocessing spawns gets one too.
"""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from gdl_kit._internal import bridge
from gdl_kit.device import DeviceError

BRIDGE_FOLDER = Path(__file__).with_name("bridge")


def emulate() -> None:
    """From here on, `"hpu"` and `habana_frameworks` work in this process without a card.

    Tensors live in host memory and the CPU's kernels do the work, so results are the CPU's and
    times say nothing about Gaudi. Sparse and complex tensors, mixed devices and a second card fail
    as on a card. Any GPU is hidden. The first call compiles a small C++ library.

    Raises:
        DeviceError: Intel's real bridge is installed, lazy mode is selected, a GPU is already in
            use, torch is older than 2.6, or there is no C++ compiler.
    """
    installed = bridge.folder()
    if installed is None:
        _start()
    elif installed.is_relative_to(BRIDGE_FOLDER):
        importlib.import_module("habana_frameworks.torch.core")
    else:
        raise DeviceError(
            f"Intel's Gaudi bridge is installed ({installed}), and the emulated device will not "
            "shadow it. Use gdl_kit.gaudi.audit() on the card itself, or emulate in an "
            "environment without habana-torch-plugin."
        )
    os.environ["PT_HPU_LAZY_MODE"] = "0"


def _start() -> None:
    # Intel's media loader makes a package of the same name, whose parts should stay importable.
    other = importlib.util.find_spec(bridge.PACKAGE)
    other_places = list(other.submodule_search_locations or []) if other else []
    other_modules = _unload_package()
    # A namespace package yields to ours wherever ours is on the path; a regular one does not.
    position = 0 if other and other.origin else len(sys.path)
    sys.path.insert(position, str(BRIDGE_FOLDER))
    try:
        importlib.import_module("habana_frameworks.torch.core")
    except BaseException:  # leave no trace, so that setup() still finds the CPU
        sys.path.remove(str(BRIDGE_FOLDER))
        _unload_package()
        sys.modules.update(other_modules)
        raise
    package = sys.modules[bridge.PACKAGE]
    package.__path__ = [*package.__path__, *other_places]


def _unload_package() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == bridge.PACKAGE]
    return {name: sys.modules.pop(name) for name in names}
