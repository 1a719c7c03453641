"""Carries out `gdl-kit dry-run`: the printed and the stored report, and the exit status."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from gdl_kit.gaudi._audit import Report
from gdl_kit.gaudi._dry_run.journal import Journal
from gdl_kit.gaudi._dry_run.program import UsageError, read_program
from gdl_kit.gaudi._dry_run.supervisor import supervise


def run(options: argparse.Namespace, subject: str | None = None) -> int:
    """With a `subject`, the file is the kit's own program that exercises that subject.

    It exits by itself only for bad usage, which it has then explained.
    """
    try:
        program = read_program(Path(options.file))
        if options.arguments and program.source is None:
            raise UsageError(f"a notebook takes no arguments, got {' '.join(options.arguments)}")
        if options.json:
            _check_destination(options.json, Path(options.file))
        journal = supervise(options, subject or options.file)
    except UsageError as error:
        print(f"gdl-kit dry-run: {error}", file=sys.stderr)
        return 2
    if subject and journal.ending == "exit":
        return 2

    ran = journal.ending in ("finished", "steps")
    failing = {"error", "risk"} if options.strict else {"error"}
    passed = ran and not any(found["severity"] in failing for found in journal.report["findings"])
    try:
        if options.json:
            text = json.dumps(_stored(journal, ran), indent=2) + "\n"
            options.json.write_text(text, encoding="utf-8")
    finally:
        print(_printed(journal, subject or options.file, options.adapt, ran, passed))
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


def _printed(journal: Journal, subject: str, adapt: bool, ran: bool, passed: bool) -> str:
    report = str(Report.from_dict(journal.report))
    title = f"Dry run of {subject} on the emulated Gaudi"
    parts = [journal.traceback, f"{title}, with adapt()" if adapt else title, report]
    if journal.skipped:
        lines = [f"  {line['location']}: {line['command']}" for line in journal.skipped]
        parts.append("\n".join(["Install lines skipped:", *lines]))
    verdict = "Passed" if passed else "Failed"
    reason = " Its findings fail the run." if ran and not passed else ""
    unseen = "" if journal.ending == "finished" else " Later code was not checked."
    parts.append(f"{verdict}: the program {journal.detail}.{unseen}{reason}")
    return "\n" + "\n\n".join(part.rstrip() for part in parts if part)
