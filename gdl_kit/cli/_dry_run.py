"""`gdl-kit dry-run`: a script or notebook on the emulated device, under an audit."""

import argparse
import math
from pathlib import Path
from typing import Any

from gdl_kit.cli._arguments import seconds

_DESCRIPTION = """\
Find out what will break or crawl on a Gaudi card, without one. This executes FILE, with your
permissions and no sandbox, on an emulated device. Only lines that install packages are skipped.
"""
_STATUSES = """\
Exit status: 0 if the program finished and no error was found (with --strict, no risk either);
1 otherwise; 2 if the dry run could not start.
"""


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "dry-run",
        help="execute a script or notebook on an emulated Gaudi and report its pitfalls",
        usage="%(prog)s FILE [--release RELEASE] [--adapt] [--strict] [--json FILE] "
        "[--timeout SECONDS] [--steps N] [-- ARGS]",
        description=_DESCRIPTION,
        epilog=_STATUSES,
    )
    parser.add_argument("file", metavar="FILE", help="a Python script or a Jupyter notebook")
    # With nargs="*", argparse would settle for none as soon as it met an option after FILE.
    arguments = parser.add_argument(
        "arguments", metavar="ARGS", nargs="+", default=[], help="the script's own, after --"
    )
    arguments.required = False
    add_shared_options(parser)
    parser.add_argument(
        "--steps",
        metavar="N",
        type=_count,
        help="stop after N optimizer steps; that counts as having run",
    )
    parser.set_defaults(run=_run)


def add_shared_options(parser: Any) -> None:
    """Those that `serve --dry-run` takes too."""
    parser.add_argument(
        "--release",
        type=_release,
        help="judge for one Gaudi release, such as 1.24 (default: report what holds in any)",
    )
    parser.add_argument(
        "--adapt", action="store_true", help="call gdl_kit.gaudi.adapt() first, with no edit"
    )
    parser.add_argument("--strict", action="store_true", help="fail on a risk too")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the report here")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_finite_seconds, help="stop the program then, and fail"
    )


def _release(text: str) -> str:
    from gdl_kit.gaudi._for_kit import release_name

    try:
        return release_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _finite_seconds(text: str) -> float:
    if math.isinf(value := seconds(text)):
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")
    return value


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")


def _run(options: argparse.Namespace) -> int:
    from gdl_kit.gaudi._for_kit import run_dry_run

    return run_dry_run(options)
