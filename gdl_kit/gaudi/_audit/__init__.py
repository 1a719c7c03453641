"""Watches a program's operators and reports what would break or crawl on a Gaudi card."""

from contextlib import AbstractContextManager

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi._audit.finding import Finding
from gdl_kit.gaudi._audit.report import Report

__all__ = ["Finding", "Report", "audit"]


def audit(release: str | None = None) -> AbstractContextManager[Report]:
    """Watch the forward and backward passes of a block: `with audit() as report: ...`.

    With a card or the emulated device, only work on `hpu` is judged. Without one, CPU tensors
    stand in for the card's. The report is live inside the block, and an exception that leaves the
    block is recorded and raised again. Audits nest. Threads that start inside the block are
    watched too; older threads and other processes are not.

    Models that were compiled outside any audit compile again, so that their graphs can be read.

    Args:
        release: the Gaudi release to judge for, such as "1.24". On a card the default is the
            installed one. Otherwise it is to report what holds in any release that the kit knows.

    Raises:
        ValueError: the kit does not know that release.
    """
    name = None if release is None else _releases.name_of(release)
    from gdl_kit.gaudi._audit.session import Session  # reading a stored report needs no torch

    return Session(name)


def add_note(text: str) -> None:
    """Add a note to the report of each audit that watches this thread."""
    from gdl_kit.gaudi._audit.session import _judges

    for judge in _judges():
        judge.report._note(text)
