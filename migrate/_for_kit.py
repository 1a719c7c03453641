"""What migrate offers to the rest of the kit, beside its public names.

The dry run reads scripts and notebooks with `read_document`, so that both tools accept the same
files and number their cells alike.
"""

from migrate._documents import read_document

__all__ = ["read_document"]
