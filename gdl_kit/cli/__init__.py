"""The `gdl-kit` command. Each sub-command imports what it needs, so `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Sequence

from gdl_kit import __version__
from gdl_kit.cli import _bench, _doctor, _dry_run, _notebooks, _serve

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gdl-kit", description="Tools of the handbook for geometric deep learning on Gaudi."
    )
    parser.add_argument("--version", action="version", version=f"gdl-kit {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    _notebooks.add_command(commands)
    _dry_run.add_command(commands)
    _doctor.add_command(commands)
    _bench.add_command(commands)
    _serve.add_command(commands)

    words = list(sys.argv[1:] if argv is None else argv)
    if words.count("--") == 1 and words[-1] == "--":
        words.pop()  # a wrapper's `-- "$@"` with nothing to pass on, which argparse refuses
    options = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text on a narrow terminal
    try:
        return options.run(options)
    except OSError as error:
        print(f"gdl-kit {options.command}: {error}", file=sys.stderr)
        return 2
