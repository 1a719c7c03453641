"""Words, units and colours that the figure and the widget share."""

from __future__ import annotations

from collections.abc import Sequence

from gdl_kit.perf._step.result import EMULATED, StepProfile

# From Okabe and Ito's colour-blind-safe set; these three show on white and on black.
PHASE_COLORS = {"forward": "#0072B2", "backward": "#E69F00", "optimizer": "#009E73"}


def milliseconds(value: float) -> str:
    for least, decimals in ((100, 0), (10, 1), (0.1, 2)):
        if value >= least:
            return f"{value:,.{decimals}f} ms"
    return f"{value:,.3f} ms"


def duration(value_ms: float) -> str:
    return f"{value_ms / 1e3:,.1f} s" if value_ms >= 1e3 else milliseconds(value_ms)


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def clock_name(profile: StepProfile) -> str:
    return f"self time on the {profile.clock}"


def clock_caveat(profile: StepProfile) -> str:
    """A warning where host time is not the time that the work took; otherwise empty."""
    if profile.device == EMULATED:
        return "The device is emulated: these are the host's times, not a Gaudi's."
    if profile.clock == "device" or profile.device.startswith("cpu"):
        return ""
    return f"The profiler gave no {profile.device} times: these show launching and waiting only."


def run_names(profiles: Sequence[StepProfile]) -> list[str]:
    """The labels, numbered if that is needed to tell them apart."""
    labels = [" ".join(profile.label.split()) for profile in profiles]
    if all(labels) and len(set(labels)) == len(labels):
        return labels
    return [f"{number}. {label}".strip() for number, label in enumerate(labels, 1)]
