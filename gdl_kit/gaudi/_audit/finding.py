"""A finding, and how its occurrences are counted against the optimizer's steps."""

from __future__ import annotations

import dataclasses
from typing import Literal, NamedTuple

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi.pitfalls import PITFALLS

TRAINING, SET_UP, SAVING, AFTER_TRAINING = "training", "set-up", "saving", "after training"

_RARE = 0.25  # waits for each optimizer step
_FEW = 10  # waits after training
_NOTHING_TO_DO = "This is no part of the repeated training step, so it needs no change."
_RARE_ENOUGH = "Most training steps do not wait here, so this needs no change."


@dataclasses.dataclass(frozen=True)
class Finding:
    """One cause of a pitfall at one line of the user's code, and how many times it was met there.

    Attributes:
        releases: the Gaudi releases in which it holds.
        module: the modules that were running, such as "GPSConv > GINEConv".
        library: the innermost line of a library between the user's line and the operator.
        phase: "training" if it recurs between optimizer steps, else "set-up", "saving" or "after
            training". It is empty if there were too few steps to tell.
        per_step: how many times it was met for each optimizer step, in the phase "training".
    """

    id: str
    severity: Literal["error", "risk", "slow"]
    evidence: str
    location: str
    count: int
    message: str
    fix: str
    releases: tuple[str, ...] = ()
    module: str = ""
    library: str = ""
    phase: str = ""
    per_step: float | None = None


class Place(NamedTuple):
    """What makes two occurrences one finding."""

    id: str
    message: str
    location: str
    module: str = ""
    library: str = ""


class _Mark(NamedTuple):
    step: int  # how many optimizer steps had ended
    count: int  # type: ignore[assignment]  # all the occurrences up to the next step's end


class Tally:
    def __init__(self, fix: str, releases: _releases.Names, saving: bool) -> None:
        self._fix, self._releases, self._saving = fix, releases, saving
        self._first = self._previous = self._last = _Mark(-1, 0)

    def add(self, step: int) -> None:
        if step != self._last.step:
            self._previous = self._last
        self._last = _Mark(step, self._last.count + 1)
        if self._first.step in (-1, step):
            self._first = self._last

    def finding(self, place: Place, steps: int) -> Finding:
        pitfall = PITFALLS[place.id]
        phase, per_step = self._timing(steps)
        fix = self._fix
        is_one_off = pitfall.severity == "slow" and phase in (SET_UP, SAVING)
        is_last_read = place.id == "host-sync" and phase == AFTER_TRAINING
        if is_one_off or (is_last_read and self._last.count < _FEW):
            fix = _NOTHING_TO_DO
        elif place.id == "host-sync" and per_step is not None and per_step < _RARE:
            fix = _RARE_ENOUGH
        return Finding(
            severity=pitfall.severity,
            evidence=str(pitfall.evidence),
            count=self._last.count,
            fix=fix,
            releases=_releases.ordered(self._releases),
            phase=phase,
            per_step=per_step,
            **place._asdict(),
        )

    def _timing(self, steps: int) -> tuple[str, float | None]:
        """The phase, and the occurrences per step.

        The rate leaves out the first step in which the finding was met, since that may include
        set-up, and whatever follows the run's last step.
        """
        first, last = self._first, self._last
        if self._saving:
            return SAVING, None
        if last.step == steps and self._previous.step > first.step:
            last = self._previous
        if last.step > first.step:
            return TRAINING, float(f"{(last.count - first.count) / (last.step - first.step):.3g}")
        if steps >= 2 and first.step == steps:
            return AFTER_TRAINING, None
        # It is set-up only if a whole later step went by without it.
        return (SET_UP if steps >= first.step + 2 else ""), None
