"""The command line, the printed and the stored report, and the exit status."""

import argparse
import json
import math
import os
import sys
from pathlib import Path
from typing import Any

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi._audit import Report
from gdl_kit.gaudi._dry_run.journal import Journal
from gdl_kit.gaudi._dry_run.program import UsageError, read_program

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
        usage="%(prog)s FILE [--release RELEASE] [--strict] [--json FILE] [--timeout SECONDS] "
        "[--steps N] [-- ARGS]",
        description=_DESCRIPTION,
        epilog=_STATUSES,
    )
    parser.add_argument("file", metavar="FILE", help="a Python script or a Jupyter notebook")
    # With nargs="*", argparse would settle for none as soon as it met an option after FILE.
    arguments = parser.add_argument(
        "arguments", metavar="ARGS", nargs="+", default=[], help="the script's own, after --"
    )
    arguments.required = False
    parser.add_argument(
        "--release",
        type=_release,
        help="judge for one Gaudi release, such as 1.24 (default: report what holds in any)",
    )
    parser.add_argument("--strict", action="store_true", help="fail on a risk too")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the report here")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_seconds, help="stop the program then, and fail"
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        type=_count,
        help="stop after N optimizer steps; that counts as having run",
    )
    parser.set_defaults(run=_run)


def _release(text: str) -> str:
    try:
        return _releases.name_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")


def _run(options: argparse.Namespace) -> int:
    from gdl_kit.gaudi._dry_run.supervisor import supervise

    try:
        program = read_program(Path(options.file))
        if options.arguments and program.source is None:
            raise UsageError(f"a notebook takes no arguments, got {' '.join(options.arguments)}")
        if options.json:
            _check_destination(options.json, Path(options.file))
        journal = supervise(
            options.file, options.arguments, options.steps, options.release, options.timeout
        )
    except UsageError as error:
        print(f"gdl-kit dry-run: {error}", file=sys.stderr)
        return 2

    ran = journal.ending in ("finished", "steps")
    failing = {"error", "risk"} if options.strict else {"error"}
    passed = ran and not any(found["severity"] in failing for found in journal.report["findings"])
    try:
        if options.json:
            _write(options.json, _stored(journal, ran))
    finally:
        print(_printed(journal, options.file, ran, passed))
    return 0 if passed else 1


def _check_destination(report: Path, program: Path) -> None:
    if report.exists() and report.samefile(program):
        raise UsageError(f"--json {report} would overwrite the program; name another file")
    if report.suffix.lower() in (".py", ".ipynb"):
        raise UsageError(f"--json {report} names a program; name a .json file")
    if report.is_dir():
        raise UsageError(f"--json {report} is a folder; name a file")
    if not report.parent.is_dir():
        raise UsageError(f"--json {report}: there is no folder {report.parent}")
    if not os.access(report if report.exists() else report.parent, os.W_OK):
        raise UsageError(f"--json {report}: no permission to write it")


def _stored(journal: Journal, ran: bool) -> dict[str, Any]:
    return {
        **journal.report,
        "version": 1,
        "ran": ran,
        "ending": journal.ending,
        "traceback": journal.traceback,
        "steps": journal.steps,
        "hpu_steps": journal.hpu_steps,
        "skipped": journal.skipped,
    }


def _write(path: Path, report: dict[str, Any]) -> None:
    path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def _printed(journal: Journal, file: str, ran: bool, passed: bool) -> str:
    report = str(Report.from_dict(journal.report))
    parts = [journal.traceback, f"Dry run of {file} on the emulated Gaudi", report]
    if journal.skipped:
        lines = [f"  {line['location']}: {line['command']}" for line in journal.skipped]
        parts.append("\n".join(["Install lines skipped:", *lines]))
    verdict = "Passed" if passed else "Failed"
    reason = " Its findings fail the run." if ran and not passed else ""
    unseen = "" if journal.ending == "finished" else " Later code was not checked."
    parts.append(f"{verdict}: the program {journal.detail}.{unseen}{reason}")
    return "\n" + "\n\n".join(part.rstrip() for part in parts if part)
