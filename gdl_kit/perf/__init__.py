"""Measures where training spends its time and memory.

    explore(profile_step(train_step))  # profiles any training step, in this process

    translate(["pyg", "dgl", "kit"], None, "gcn.py")  # GNNPerf's three steps
    results = profile(["pyg", "dgl", "kit"], None, "gcn.py", dataset_path="pubmed")
    print(analyze(results))

torch, pandas, matplotlib and ipywidgets load only in the calls that need them.
"""

from gdl_kit.perf import gul
from gdl_kit.perf._analysis.analyze import Analysis, analyze
from gdl_kit.perf._analysis.report import report
from gdl_kit.perf._compiler.translation import copy_models, interpret, load_translation, translate
from gdl_kit.perf._runs.profile import profile
from gdl_kit.perf._runs.results import Results, Run
from gdl_kit.perf._step.profiler import profile_step
from gdl_kit.perf._step.result import OperatorTime, StepProfile
from gdl_kit.perf._views.display import explore, plot

__all__ = [
    "Analysis",
    "OperatorTime",
    "Results",
    "Run",
    "StepProfile",
    "analyze",
    "copy_models",
    "explore",
    "gul",
    "interpret",
    "load_translation",
    "plot",
    "profile",
    "profile_step",
    "report",
    "translate",
]
