"""The workloads that `gdl-kit bench` measures."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from gdl_kit._internal import files
from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.language.source import read_program
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.job import Plan
from gdl_kit.perf._runs.launcher import Launcher
from gdl_kit.perf._runs.profile import Session, progress_bar
from gdl_kit.perf._runs.results import Results

_MODELS = ("gcn", "sage", "gat", "gin")
_DATASETS, _QUICK_DATASETS = ("cora", "citeseer", "pubmed", "synthetic"), ("cora",)
_BATCH_SIZES, _QUICK_BATCH_SIZES = (64, 256, 1024, 4096), (64, 1024)
_QUICK_MODES = ("pyg", "dgl", "kit")
_MANY_EDGES = 500_000  # a graph with more gets a fifth of the epochs


def run_benchmark(
    output: Path,
    device: str,
    *,
    quick: bool,
    machine: str | None,
    models: Sequence[str] | None,
    datasets: Sequence[str] | None,
    modes: Sequence[str] | None,
    batch_sizes: Sequence[int] | None,
    epochs: int | None,
    repeats: int | None,
    timeout: float,
) -> Results:
    """Measure each model on each whole graph, then one model on the last graph in batches.

    Each run is added to the file `output` as it ends. `device` comes from `resolve_worker_device`.
    An argument that is None takes the handbook's choice, which `quick` makes smaller.
    """
    files.check_destination(output)
    variants = translation.pair_up(modes or _usual_modes(device, quick), None, tuple(BACKENDS))
    models = list(dict.fromkeys(models or _MODELS))
    datasets = datasets or (_QUICK_DATASETS if quick else _DATASETS)
    if repeats is None:
        repeats = 1 if quick else 3
    usual_sizes = _QUICK_BATCH_SIZES if quick else _BATCH_SIZES
    workloads: list[tuple[str, str, int | None]]
    workloads = [(model, dataset, None) for dataset in datasets for model in models]
    for size in usual_sizes if batch_sizes is None else batch_sizes:
        workloads.append(("sage" if "sage" in models else models[0], datasets[-1], size))

    results = Results()
    with Launcher() as launcher:
        session = Session(launcher, output, machine)
        sources = {name: _find_and_check(name, launcher.folder / "models") for name in models}
        work = []
        for name, dataset, batch_size in workloads:
            _, facts, labelled = session.graph(dataset)
            if batch_sizes is None and batch_size is not None and batch_size > labelled:
                continue
            usual_epochs = 10 if quick else 20
            if facts["edges"] > _MANY_EDGES and batch_size is None:
                usual_epochs //= 5
            timed_epochs = usual_epochs if epochs is None else epochs
            plan = Plan(device, timed_epochs, repeats, batch_size, timeout=timeout)
            work.append((sources[name], dataset, plan))
        with progress_bar(len(work) * len(variants) * repeats, sys.stderr.isatty()) as advance:
            for model, dataset, plan in work:
                results += session.compare(variants, model, None, dataset, plan, advance)
    return results


def _usual_modes(device: str, quick: bool) -> Sequence[str]:
    if device == "hpu":
        return [mode for mode, backend in BACKENDS.items() if not backend.why_not_on_gaudi]
    return _QUICK_MODES if quick else list(BACKENDS)


def _find_and_check(name: str, scratch: Path) -> translation.ModelFiles:
    """One of the kit's models, or a user's file. A mistake in it shows before anything is timed."""
    path = translation.copy_models(scratch, name)[name] if name in translation.MODELS else name
    model = translation.find_model(path)
    read_program(model.source)
    return model
