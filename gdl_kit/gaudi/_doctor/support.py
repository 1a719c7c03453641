"""The versions that the kit works with, and how versions are read and written."""

import re

Minor = tuple[int, int]
Span = tuple[Minor, Minor]

# From the oldest that the kit needs to the newest that it is known to work with.
KIT_PYTHON: Span = (3, 10), (3, 12)
KIT_TORCH: Span = (2, 4), (2, 13)
KIT_PYG: Span = (2, 6), (2, 8)
EMULATOR_TORCH: Minor = (2, 6)


def minor(version: str | None) -> Minor | None:
    """(2, 4) for "2.4.0a0+git74cd574". None for no version, and for a source build's "0.0.0"."""
    found = re.match(r"(\d+)\.(\d+)", version or "")
    numbers = (int(found[1]), int(found[2])) if found else None
    return None if numbers == (0, 0) else numbers


def dotted(version: Minor) -> str:
    return f"{version[0]}.{version[1]}"


def spanned(span: Span) -> str:
    return f"{dotted(span[0])} to {dotted(span[1])}"
