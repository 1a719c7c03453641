"""Runs a notebook's cells in an IPython shell, with each cell's own number and line numbers."""

import ast
import linecache
import os
import re
import shutil
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from gdl_kit.gaudi._dry_run import figures
from gdl_kit.gaudi._dry_run.installs import Installs
from gdl_kit.gaudi._dry_run.journal import say
from gdl_kit.gaudi._dry_run.program import Cell

_TIMED = ("<timed exec>", "<timed eval>")  # what %time calls the code that it is given


def run_notebook(
    file: str,
    cells: Sequence[Cell],
    installs: Installs,
    scratch: str,
    on_allowed_error: Callable[[BaseException], None],
) -> None:
    """Raises what the first failing cell raised."""
    os.chdir(Path(file).absolute().parent)
    sys.path.insert(0, "")
    sys.argv = [file]
    warnings.filterwarnings("ignore", "To exit: use")
    config = Config({"HistoryManager": {"enabled": False}})
    shell = _Shell.instance(config=config, ipython_dir=scratch, compiler_class=_Compiler)
    shell.installs = installs
    for tool in ("pip", "uv", "conda", "mamba", "micromamba"):
        shell.guard_magic(tool)

    for position, cell in enumerate(cells, start=1):
        say(f"cell {cell.number} (code cell {position} of {len(cells)})")
        name = _Compiler.cell_name = f"<cell {cell.number}>"
        linecache.cache[name] = (len(cell.source), None, f"{cell.source}\n".splitlines(True), name)
        shell.shown_error = None
        result = shell.run_cell(cell.source, store_history=True)
        figures.close_all()
        # %%capture and %%time only show the error of their code, and then succeed.
        error = result.error_before_exec or result.error_in_exec or shell.shown_error
        if error is None:
            continue
        if not (cell.may_raise and isinstance(error, Exception)):
            raise error
        on_allowed_error(error)


class _Compiler(CachingCompiler):
    cell_name = ""

    def cache(self, *args: Any, **options: Any) -> str:
        return self.cell_name

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        """Code that a magic runs gets the line numbers that it has in the cell."""
        tree = super().ast_parse(source, filename, symbol)
        for frame, line in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == self.cell_name:
                whole_cell = linecache.getline(self.cell_name, line).lstrip().startswith("%%")
                return ast.increment_lineno(tree, line if whole_cell else line - 1)
        return tree

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> Any:  # type: ignore[override]
        name = self.cell_name if filename in _TIMED else filename
        return super().__call__(source, name, symbol, **options)


class _Shell(InteractiveShell):
    installs: Installs
    shown_error: BaseException | None = None

    def transform_cell(self, raw_cell: str) -> str:
        """IPython drops leading blank lines and joins a magic's lines; put those lines back."""
        raw = raw_cell.split("\n")
        blank = next((number for number, line in enumerate(raw) if line.strip()), 0)
        lines = [""] * blank
        for line in super().transform_cell(raw_cell).lstrip("\n").split("\n"):
            at = len(lines)
            lines.append(line)
            if "get_ipython()." in line and not line.endswith("\\"):
                while at < len(raw) and raw[at].endswith("\\"):
                    lines.append("")
                    at += 1
        return "\n".join(lines)

    def system(self, cmd: str) -> None:
        """Through `subprocess`, where installs are caught; IPython's own uses a terminal."""
        command = self.var_expand(cmd, depth=1)
        done = subprocess.run(command, shell=True, executable=shutil.which("bash"), check=False)
        self.user_ns["_exit_code"] = done.returncode

    def guard_magic(self, tool: str) -> None:
        original = self.find_line_magic(tool)

        def magic(line: str) -> Any:
            command = f"{tool} {line}"
            if self.installs.remove_from(command) != command:
                return None
            return original(line) if original else self.system(command)

        self.register_magic_function(magic, "line", tool)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if re.match(r"(script .*)?\b(ba|z)?sh\b", f"{magic_name} {line}"):
            cell = self.installs.remove_from(cell)
        return super().run_cell_magic(magic_name, line, cell)

    def showtraceback(self, *args: Any, **options: Any) -> None:
        self.shown_error = self.shown_error or sys.exc_info()[1]

    showsyntaxerror = showindentationerror = showtraceback

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "agg"

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def ask_exit(self) -> None:
        raise SystemExit
