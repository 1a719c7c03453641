"""The entry point that `import torch` calls. By default it loads the bridge in eager mode only."""

import importlib
import os
import sys


def load():
    eager = os.environ.get("PT_HPU_LAZY_MODE", "0") != "1"
    wanted = {"0": False, "1": True}.get(os.environ.get("PT_HPU_AUTOLOAD"), eager)
    if wanted and "habana_frameworks.torch" not in sys.modules:
        importlib.import_module("habana_frameworks.torch")
