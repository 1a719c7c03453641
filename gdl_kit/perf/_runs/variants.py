"""The modes in which an ordinary torch or PyG model is compared. It does not load torch."""

from __future__ import annotations

from itertools import combinations

STOCK = "stock"
CONVERTED, ADAPTED, PADDED, COMPILED = CHANGES = ("converted", "adapted", "padded", "compiled")
OWN = "own"  # the model alone, with nothing to compare it with

_COMBINED = ["+".join(some) for count in (1, 2, 3, 4) for some in combinations(CHANGES, count)]
VARIANTS = (STOCK, *_COMBINED)


def changes_of(mode: str) -> set[str]:
    return set(mode.split("+")) & set(CHANGES)


def in_usual_order(mode: str) -> str:
    """The name in `VARIANTS` for a mode such as "compiled+converted". Any other is unchanged."""
    parts = mode.split("+")
    return "+".join(sorted(parts, key=CHANGES.index)) if set(parts) <= set(CHANGES) else mode


def usual_variants(device: str, in_batches: bool) -> list[str]:
    """The main changes alone, and on Gaudi or in batches, all that apply there together."""
    unneeded = {ADAPTED: device != "hpu", PADDED: not in_batches}
    alone = [STOCK, CONVERTED, ADAPTED, COMPILED]
    if all(unneeded.values()):
        return alone
    return [*alone, "+".join(change for change in CHANGES if not unneeded.get(change))]
