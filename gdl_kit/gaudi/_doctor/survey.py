"""Gathers the facts about an installation, without judging them."""

import os
import platform
import shutil
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from gdl_kit.gaudi._doctor.steps import Outcome, run_steps

EXTENSIONS = ("torch_scatter", "torch_sparse", "torch_cluster", "torch_spline_conv", "pyg_lib")
_WORKER = f"{__package__}.probes"
# `import torch` may load the bridge, and would then be blamed for the bridge's faults.
_APART = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "PT_HPU_AUTOLOAD": "0", "PT_HPU_LAZY_MODE": "0"}


@dataclass
class Survey:
    python: str
    lazy_mode: str | None = None
    has_hl_smi: bool = False
    probes: dict[str, Outcome] = field(default_factory=dict)  # lacks those that could not be tried

    def value(self, step: str) -> Any:
        return self.probes[step].value if step in self.probes else None


def take_survey(timeout: float) -> Survey:
    survey = Survey(
        platform.python_version(), os.environ.get("PT_HPU_LAZY_MODE"), bool(shutil.which("hl-smi"))
    )

    def probe(*steps: str, needed: tuple[str, ...]) -> None:
        with closing(run_steps(_WORKER, steps, timeout=timeout, environment=_APART)) as outcomes:
            for outcome in outcomes:
                survey.probes[outcome.step] = outcome
                absent = outcome.value is None and outcome.step != "bridge"
                if outcome.step in needed and (outcome.error or absent):
                    return

    probe("bridge files", "torch", *EXTENSIONS, "torch_geometric", "compiler", needed=("torch",))
    if survey.value("torch"):
        gaudi = ("bridge", "card") if survey.value("bridge files") else ()
        probe(*gaudi, "device", needed=gaudi)
    return survey
