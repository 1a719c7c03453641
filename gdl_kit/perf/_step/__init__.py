"""The step profiler: where one training step spends its time and memory."""

from gdl_kit.perf._step.profiler import profile_step

__all__ = ["profile_step"]
