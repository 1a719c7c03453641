"""Runs a script as `python FILE` would."""

import builtins
import importlib.machinery
import os
import sys
from types import ModuleType


def run_script(file: str, source: str, arguments: list[str]) -> None:
    path = os.path.abspath(file)
    # Not runpy: it takes `__main__` away again, before threads and atexit handlers are done.
    main = ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.modules["__main__"] = main
    sys.argv = [file, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
    exec(compile(source, path, "exec", dont_inherit=True), vars(main))
