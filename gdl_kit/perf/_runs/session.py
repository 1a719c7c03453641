"""Runs the repeats of a comparison in workers, and stores each as it ends."""

from __future__ import annotations

import dataclasses
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gdl_kit.device import DeviceError
from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._compiler.translation import PathLike
from gdl_kit.perf._runs import storage
from gdl_kit.perf._runs.job import EMULATED, TRACE, Job, Plan
from gdl_kit.perf._runs.model_file import is_in_model_language
from gdl_kit.perf._runs.results import Results, Run, disagreements
from gdl_kit.perf._runs.variants import VARIANTS
from gdl_kit.perf._step import result as step_result
from gdl_kit.perf._step.result import OperatorTime

if TYPE_CHECKING:
    from gdl_kit.perf._runs.graphs import Graphs
    from gdl_kit.perf._runs.launcher import Launcher

_GRAPHS_IN_A_BATCH = 32
# The fields of a `Run` to which a repeat appends what it reports.
_APPENDED = (
    "setup_ms", "first_epoch_ms", "warm_up_ms", "inference_ms", "fingerprint", "changes", "notes",
    "pitfalls",
)  # fmt: skip


class DataSet(NamedTuple):
    tensors: Graphs
    facts: dict[str, Any]  # the fields that a `Run` records
    largest_batch: int  # the number of graphs, or of one graph's labelled nodes

    @property
    def has_many_graphs(self) -> bool:
        return isinstance(self.tensors, list)


class Session:
    """Comparisons that share their workers, their data and one file of results."""

    def __init__(self, launcher: Launcher, results: Path, machine: str | None) -> None:
        if machine is not None and not (isinstance(machine, str) and machine.strip()):
            raise ValueError(f"machine must be a name, got {machine!r}")
        if results.exists():
            storage.load(results)  # refuse now, not after the work is done
        self._launcher, self._results, self._machine = launcher, results, machine
        self._loaded: dict[PathLike, DataSet] = {}
        self._saved: dict[tuple[PathLike, Plan | None], Path] = {}

    def compare(
        self,
        variants: dict[str, str],
        model: translation.ModelFiles,
        task: Path | None,
        dataset: PathLike,
        plan: Plan,
        advance: Callable[[str], None],
    ) -> Results:
        plan = self.checked_plan(variants, model, dataset, plan)
        translated = {label: mode for label, mode in variants.items() if mode in BACKENDS}
        paths = dict.fromkeys(variants, model.source)
        if translated:
            blocks = plan.batch_size is not None
            paths |= translation.write_variants(translated, model, blocks, keep_edits=True)
        data, graph = self.load(dataset), self._save_for_workers(dataset, plan)
        self._results.parent.mkdir(exist_ok=True)
        kind = step_result.EMULATED if plan.emulated else plan.device.partition(":")[0]
        runs = {
            label: Run(
                machine="", device=kind, model=model.folder.name, label=label, mode=mode,
                batch_size=plan.batch_size, **data.facts,
            )
            for label, mode in variants.items()
        }  # fmt: skip
        for repeat in range(plan.repeats):
            turn = repeat % len(runs)
            labels = list(runs)
            for label in labels[turn:] + labels[:turn]:
                run = runs[label]
                if run.status == "ok":
                    job = Job(
                        mode=run.mode,
                        model=str(paths[label]),
                        task=str(task) if task else None,
                        graph=str(graph),
                        folder=tempfile.mkdtemp(dir=self._launcher.folder),
                        plan=plan,
                        thorough=repeat == 0,
                        has_many_graphs=data.has_many_graphs,
                    )
                    run = self._add_repeat(run, job)
                    runs[label] = storage.add(run, self._results, is_new=repeat == 0)
                advance(f"{run.model}, {run.dataset}, {label}")
        results = Results(runs.values())
        for text in disagreements(results):
            warnings.warn(text, stacklevel=3)
        return results

    def checked_plan(
        self, variants: dict[str, str], model: translation.ModelFiles, dataset: PathLike, plan: Plan
    ) -> Plan:
        """Refuse what cannot be compared, and give a data set of many graphs a batch size."""
        modes = set(variants.values())
        if plan.emulated and not modes <= set(VARIANTS):
            raise DeviceError(EMULATED)
        if modes & set(VARIANTS) and is_in_model_language(model.source):
            raise ValueError(
                f"{model.source.name} is written in the model language, whose modes are "
                f"{', '.join(BACKENDS)}. To convert, adapt or compile it, pass the file that "
                "translate() writes."
            )
        data = self.load(dataset)
        if data.has_many_graphs and modes & set(BACKENDS):
            raise ValueError(
                f"The data set {str(dataset)!r} is not one graph with labelled nodes, which the "
                f"modes {', '.join(BACKENDS)} need: the model language has no pooling. Write the "
                "model with PyG, and compare it stock, converted, adapted and compiled."
            )
        if data.has_many_graphs and plan.batch_size is None:
            return dataclasses.replace(plan, batch_size=min(_GRAPHS_IN_A_BATCH, data.largest_batch))
        if (plan.batch_size or 0) > data.largest_batch:
            kind = "graphs" if data.has_many_graphs else "nodes"
            raise ValueError(
                f"batch_size is {plan.batch_size}, and only {data.largest_batch} {kind} have labels"
            )
        return plan

    def load(self, dataset: PathLike) -> DataSet:
        from gdl_kit.perf._runs.graph_checks import count_nodes
        from gdl_kit.perf._runs.graphs import load_data

        if not isinstance(dataset, str | Path) or dataset not in self._loaded:
            name, data = load_data(dataset)
            graphs = data if isinstance(data, list) else [data]
            facts = {
                "dataset": name,
                "graphs": len(graphs),
                "nodes": sum(map(count_nodes, graphs)),
                "edges": sum(g["edge_index"].size(1) for g in graphs if "edge_index" in g),
            }
            largest_batch = len(data) if isinstance(data, list) else int(data["labelled"].sum())
            self._loaded[dataset] = DataSet(data, facts, largest_batch)
        return self._loaded[dataset]

    def _save_for_workers(self, dataset: PathLike, plan: Plan) -> Path:
        """A file of plain tensors: the one graph, or the batches that every variant trains on."""
        import torch

        from gdl_kit.perf._runs.batches import batches_of_graphs
        from gdl_kit.perf._runs.graphs import sizes_of

        data = self.load(dataset).tensors
        key = dataset, plan if isinstance(data, list) else None
        if key not in self._saved:
            content: dict[str, Any] = {"graph": data, "labels_graphs": False}
            if isinstance(data, list):
                labels_graphs = all(len(graph["y"]) == 1 for graph in data)
                content = {"batches": batches_of_graphs(data, plan), "labels_graphs": labels_graphs}
            self._saved[key] = self._launcher.folder / f"data-{len(self._saved)}.pt"
            torch.save({**content, "sizes": sizes_of(data)}, self._saved[key])
        return self._saved[key]

    def _add_repeat(self, run: Run, job: Job) -> Run:
        """Run the job, and return `run` with its measurements added."""
        fields = self._launcher.run(job)
        if fields["status"] != "ok" and fields.keys() & {"repeats_ms", "pitfalls"}:
            fields |= {"status": "ok", "error": _describe_late_failure(fields, job)}
        for name in _APPENDED:
            fields[name] = (*getattr(run, name), *fields.get(name, ()))
        fields["repeats_ms"] = (*run.repeats_ms, *map(tuple, fields.get("repeats_ms", ())))
        if "operators" in fields:
            fields["operators"] = tuple(OperatorTime(**row) for row in fields["operators"])
        if "utilisation" in fields:  # it is reported once the trace is written
            fields["trace"] = Path(job.folder, TRACE)
        self._machine = self._machine or fields.get("environment", {}).get("hardware")
        machine = run.machine or self._machine or "unknown machine"
        return dataclasses.replace(run, machine=machine, **fields)


def _describe_late_failure(fields: dict[str, Any], job: Job) -> str:
    """For a job that failed after its training steps, and so keeps what they showed."""
    later = {"operators": "operators", "utilisation": "utilisation", "peak_bytes": "memory"}
    if job.plan.emulated:
        later = {}
    if job.mode in VARIANTS:
        later["output_difference"] = "the difference from the stock model"
    lost = ", ".join(word for field, word in later.items() if field not in fields)
    return f"These were not measured: {lost} ({fields['status']}: {fields['error']})."
