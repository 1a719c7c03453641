"""What `perf` offers the commands `bench` and `serve`, beyond its public names.

Importing this module does not load torch.
"""

from gdl_kit.perf._analysis.report import save_report_with_figures
from gdl_kit.perf._runs.benchmark import run_benchmark
from gdl_kit.perf._runs.model_file import (
    Forward,
    build_model,
    is_in_model_language,
    load_model_file,
)
from gdl_kit.perf._runs.profile import resolve_worker_device
from gdl_kit.perf._runs.serving import load_data_to_serve, load_model_to_serve

__all__ = [
    "Forward",
    "build_model",
    "is_in_model_language",
    "load_data_to_serve",
    "load_model_file",
    "load_model_to_serve",
    "resolve_worker_device",
    "run_benchmark",
    "save_report_with_figures",
]
