"""What is known to break or crawl on Gaudi: the source of every finding and of the manual's page.

Needs no torch. "Seen on hardware" always means seen by others; this project has no card.
"""

import re
from collections.abc import Mapping
from types import MappingProxyType

from gdl_kit.gaudi.pitfalls._entry import Evidence, Pitfall
from gdl_kit.gaudi.pitfalls._errors import ERRORS
from gdl_kit.gaudi.pitfalls._findings import FINDINGS

__all__ = ["PITFALLS", "SEVERITIES", "Evidence", "Pitfall", "match_error"]

SEVERITIES: Mapping[str, str] = MappingProxyType(
    {
        "error": "stops on a card",
        "risk": "has failed on a card, or may be silently wrong",
        "slow": "works, and costs time",
    }
)

_CATALOGUE = (*FINDINGS, *ERRORS)
PITFALLS: Mapping[str, Pitfall] = MappingProxyType({entry.id: entry for entry in _CATALOGUE})


def match_error(text: str) -> Pitfall | None:
    """The pitfall that an error message or a whole traceback shows, if it is a known one.

    Colour codes and line wrapping, as in text copied from a notebook, do no harm.
    """
    if not isinstance(text, str):
        raise TypeError(f"expected the error's text, got {type(text).__name__}; use str(error)")
    text = " ".join(re.sub(r"\x1b\[[\d;]*m", "", text).split())
    for pitfall in _CATALOGUE:
        for error in pitfall.errors:
            if re.search(
                ".{0,300}?".join(map(re.escape, " ".join(error.split()).split("..."))), text
            ):
                return pitfall
    return None
