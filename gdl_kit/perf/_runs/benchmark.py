"""The workloads that `gdl-kit bench` measures."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from gdl_kit import device as devices
from gdl_kit._internal import files
from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.language.source import read_program
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.job import Plan
from gdl_kit.perf._runs.launcher import Launcher
from gdl_kit.perf._runs.model_file import is_in_model_language
from gdl_kit.perf._runs.modes import label_modes, usual_modes
from gdl_kit.perf._runs.profile import progress_bar
from gdl_kit.perf._runs.results import Results
from gdl_kit.perf._runs.session import DataSet, Session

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
    """Measure each model on each data set, then one model on the last graph in batches.

    Each run is added to the file `output` as it ends. `device` comes from `resolve_worker_device`.
    An argument that is None takes the handbook's choice, which `quick` makes smaller.
    """
    files.check_destination(output)
    given = label_modes(modes, None) if modes else {}
    if repeats is None:
        repeats = 1 if quick else 3
    results = Results()
    with Launcher() as launcher:
        session = Session(launcher, output, machine)
        scratch = launcher.folder / "models"
        sources = {name: _find(name, scratch) for name in dict.fromkeys(models or _MODELS)}
        _check_names_differ(sources)
        translated = [name for name, model in sources.items() if is_in_model_language(model.source)]
        for name in translated:
            read_program(sources[name].source)  # a mistake shows before anything is timed
        datasets = datasets or (_DATASETS if translated and not quick else _QUICK_DATASETS)

        usual_sizes = _QUICK_BATCH_SIZES if quick else _BATCH_SIZES
        workloads = _workloads(
            session, list(sources), translated, datasets, batch_sizes, usual_sizes
        )
        work = []
        for name, dataset, size in workloads:
            data = session.load(dataset)
            in_batches = size is not None or data.has_many_graphs
            variants = _variants_of(sources[name].source, given, device, in_batches, quick)
            timed = _usual_epochs(data, size, quick) if epochs is None else epochs
            plan = Plan(
                device, timed, repeats, size, timeout=timeout, emulated=devices.is_emulated(device)
            )
            plan = session.checked_plan(variants, sources[name], dataset, plan)
            work.append((variants, sources[name], dataset, plan))
        if unused := given.keys() - {label for labels, *_ in work for label in labels}:
            raise ValueError(f"the mode {min(unused)} suits none of the models {list(sources)}")
        total = sum(len(labels) * plan.repeats for labels, _, _, plan in work)
        with progress_bar(total, sys.stderr.isatty()) as advance:
            for labels, model, dataset, plan in work:
                results += session.compare(labels, model, None, dataset, plan, advance)
    return results


def _workloads(
    session: Session,
    models: Sequence[str],
    translated: Sequence[str],
    datasets: Sequence[str],
    batch_sizes: Sequence[int] | None,
    usual_sizes: Sequence[int],
) -> list[tuple[str, str, int | None]]:
    """Each model, data set and batch size. Unasked, only a translated model is run on samples."""
    workloads: list[tuple[str, str, int | None]] = []
    for dataset in datasets:
        sizes = batch_sizes if batch_sizes and session.load(dataset).has_many_graphs else [None]
        workloads += [(name, dataset, size) for name in models for size in sizes]
    single = [name for name in datasets if not session.load(name).has_many_graphs]
    if single and batch_sizes is None and translated:
        scaled = "sage" if "sage" in translated else translated[0]
        largest = session.load(single[-1]).largest_batch
        workloads += [(scaled, single[-1], size) for size in usual_sizes if size <= largest]
    elif single and batch_sizes:
        scaled = "sage" if "sage" in models else models[0]
        workloads += [(scaled, single[-1], size) for size in batch_sizes]
    return workloads


def _usual_epochs(data: DataSet, batch_size: int | None, quick: bool) -> int:
    epochs = 10 if quick else 20
    if data.has_many_graphs:
        return 3 * epochs  # the steps are short
    return epochs // 5 if data.facts["edges"] > _MANY_EDGES and batch_size is None else epochs


def _variants_of(
    source: Path, given: dict[str, str], device: str, in_batches: bool, quick: bool
) -> dict[str, str]:
    """The model's labels and modes. Of the given modes, it takes those of its own kind."""
    is_translated = is_in_model_language(source)
    if given:
        suited = {name: mode for name, mode in given.items() if (mode in BACKENDS) == is_translated}
        if not suited and not is_translated:
            read_program(source)  # it says what the file lacks
        return suited or given
    if is_translated and quick and device != "hpu":
        return label_modes(_QUICK_MODES, None)
    return label_modes(usual_modes(source, device, in_batches), None)


def _check_names_differ(sources: dict[str, translation.ModelFiles]) -> None:
    names = [model.folder.name for model in set(sources.values())]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two models are called {twice[0]}, so one would replace the other's runs")


def _find(name: str, scratch: Path) -> translation.ModelFiles:
    """One of the kit's models, or a user's file."""
    path = translation.copy_models(scratch, name)[name] if name in translation.MODELS else name
    return translation.find_model(path)
