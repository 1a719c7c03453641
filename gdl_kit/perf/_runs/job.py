"""One repeat of one variant, as the parent describes it to a worker."""

from __future__ import annotations

import dataclasses
import json

from gdl_kit._internal.checks import as_int_count

OUTCOME, LOG, TRACE = "outcome.json", "log.txt", "trace.json.gz"
EMULATED = (
    "The device is emulated: its times are the host's, and would say nothing about a Gaudi. "
    "Use a real card, or the device 'cpu'. Only the variants of a torch model (stock, converted, "
    "adapted, compiled) can be rehearsed on it, without times."
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """The arguments of `profile` that all the variants share."""

    device: str
    epoch: int
    test_times: int
    batch_size: int | None = None
    fan_out: int = 10
    threads: int | None = None
    timeout: float = 600
    emulated: bool = False  # rehearse on the emulated device, and take no times

    def __post_init__(self) -> None:
        for name in ("epoch", "test_times", "batch_size", "threads"):
            if getattr(self, name) is not None or name in ("epoch", "test_times"):
                count = as_int_count(name, getattr(self, name), least=1)
                object.__setattr__(self, name, count)  # a plain int, as JSON has no NumPy types
        as_int_count("fan_out", self.fan_out, least=-1)
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout < 1e7:
            raise ValueError(f"timeout must be a positive number of seconds, got {self.timeout!r}")

    @property
    def repeats(self) -> int:
        """A rehearsal has no noise to measure."""
        return 1 if self.emulated else self.test_times


@dataclasses.dataclass(frozen=True)
class Job:
    mode: str
    model: str  # these four are paths
    task: str | None
    graph: str  # as `Session` saves it: the sizes, and one graph or batches of graphs
    folder: str  # for the outcome, the log and the trace
    plan: Plan
    thorough: bool  # also measure memory and operators
    has_many_graphs: bool = False

    def to_line(self) -> str:
        return json.dumps(dataclasses.asdict(self), default=int)

    @staticmethod
    def from_line(line: str) -> Job:
        fields = json.loads(line)
        return Job(**{**fields, "plan": Plan(**fields["plan"])})
