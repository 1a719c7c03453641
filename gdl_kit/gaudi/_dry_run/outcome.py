"""Merges the journals of the program's processes into one account of the run."""

from dataclasses import replace

from gdl_kit.gaudi._audit.finding import Place
from gdl_kit.gaudi._audit.report import Report, merged
from gdl_kit.gaudi._audit.sources import NOWHERE
from gdl_kit.gaudi._dry_run.journal import Journal


def combined(main: Journal, others: list[Journal], escaped: list[str]) -> Journal:
    """The steps are those of the process that took most, since ranks take theirs together."""
    journals = [main, *others]
    reports = [Report.from_dict(journal.report) for journal in journals]
    if main.ending != "finished":
        reports += [Report.from_dict(journal.if_cut_short) for journal in journals]
    report = merged(reports)
    for command in escaped:
        report._add(Place("unaudited", f"this process loaded torch unseen: {command}", NOWHERE))
    hpu_steps = max(journal.hpu_steps for journal in journals)
    if hpu_steps:
        report._retract("never-on-hpu")  # another process made a CPU run to compare with
    skipped = list(main.skipped)
    for journal in others:
        skipped += [line for line in journal.skipped if line not in skipped]
    return replace(
        main,
        report=report.to_dict(),
        steps=max(journal.steps for journal in journals),
        hpu_steps=hpu_steps,
        skipped=skipped,
    )
