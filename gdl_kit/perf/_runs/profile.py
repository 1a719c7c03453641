"""GNNPerf's second step: train each variant, and measure it."""

from __future__ import annotations

import ast
import dataclasses
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit import device as devices
from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._compiler.translation import PathLike
from gdl_kit.perf._runs import storage
from gdl_kit.perf._runs.job import EMULATED, TRACE, Job, Plan
from gdl_kit.perf._runs.results import Results, Run, disagreements
from gdl_kit.perf._step.result import OperatorTime

if TYPE_CHECKING:
    from gdl_kit.device import DeviceLike
    from gdl_kit.perf._runs.launcher import Launcher

_CARD_HELD = (
    "This process has already used the Gaudi card, and holds it until it ends. A card serves one "
    "process at a time, so the processes that profile() starts could not get it. Restart Python "
    "(in a notebook: the kernel) and call profile() before anything is put on the card, or shut "
    "this process down and run `gdl-kit bench`. To measure in this process, use profile_step(); "
    'to compare on the host, pass device="cpu".'
)


def profile(
    modes: Sequence[str],
    labels: Sequence[str] | None,
    model_path: PathLike,
    task_path: PathLike | None = None,
    dataset_path: PathLike = "cora",
    epoch: int = 50,
    device: DeviceLike | int = None,
    test_times: int = 3,
    *,
    batch_size: int | None = None,
    fan_out: int = 10,
    threads: int | None = None,
    timeout: float = 600,
    machine: str | None = None,
    progress: bool = True,
) -> Results:
    """Train a model in each back end, and measure time, memory, utilisation and operators.

    Each repeat runs in a fresh process, and the variants take turns. When a repeat ends, it is
    added to `results.json` in the model's folder. A variant that fails still gives a `Run`, whose
    `status` says how it failed.

    Args:
        modes: any of "pyg", "pyg-csr", "dgl" and "kit", which are translated as needed; or "own"
            for a file that defines a torch `Model(in_features, out_features)`, called as
            `model(x, edge_index)`.
        labels: a name for each mode; None uses the modes as the names.
        model_path: the model's file or folder, as for `translate`.
        task_path: a Python file with `loss(output, y)`, `optimizer(parameters)` or both. The
            defaults are cross-entropy (squared error for a float `y`) and Adam at 0.01.
        dataset_path: "cora", "citeseer", "pubmed", "karate", "synthetic", or a .pt or .npz file
            with `x`, `edge_index`, `y` and optionally `train_mask`.
        epoch: timed epochs in each repeat. With `batch_size`, an epoch is one batch.
        device: "cpu", "cuda", "hpu" or a GPU's number; by default what `setup()` chooses.
        test_times: the number of repeats.
        batch_size: train on sampled blocks with this many target nodes, not on the whole graph.
        fan_out: the number of neighbours that are sampled for each node at each hop.
        threads: the number of CPU threads that torch uses.
        timeout: the seconds that one repeat of one variant may take.
        machine: the machine's name in the results; by default the name of its hardware.
        progress: show a progress bar.

    Raises:
        DeviceError: the device is missing or emulated, or this process holds the Gaudi card that
            the workers need.
    """
    from gdl_kit.perf._runs.launcher import Launcher

    plan = Plan(
        resolve_worker_device(device), epoch, test_times, batch_size, fan_out, threads, timeout
    )
    variants = translation.pair_up(modes, labels, (*BACKENDS, "own"))
    model = translation.find_model(model_path)
    task = None if task_path is None else _check_task(Path(task_path).expanduser().resolve())
    with Launcher() as launcher:
        session = Session(launcher, model.folder / storage.RESULTS, machine)
        with progress_bar(len(variants) * test_times, progress) as advance:
            return session.compare(variants, model, task, dataset_path, plan, advance)


class Session:
    """Comparisons that share their workers, their graphs and one file of results."""

    def __init__(self, launcher: Launcher, results: Path, machine: str | None) -> None:
        if machine is not None and not (isinstance(machine, str) and machine.strip()):
            raise ValueError(f"machine must be a name, got {machine!r}")
        if results.exists():
            storage.load(results)  # refuse now, not after the work is done
        self._launcher, self._results, self._machine = launcher, results, machine
        self._graphs: dict[PathLike, tuple[Path, dict[str, Any], int]] = {}

    def compare(
        self,
        variants: dict[str, str],
        model: translation.ModelFiles,
        task: Path | None,
        dataset: PathLike,
        plan: Plan,
        advance: Callable[[str], None],
    ) -> Results:
        translated = {label: mode for label, mode in variants.items() if mode != "own"}
        paths = dict.fromkeys(variants, model.source)
        if translated:
            blocks = plan.batch_size is not None
            paths |= translation.write_variants(translated, model, blocks, keep_edits=True)
        graph, facts, labelled = self.graph(dataset)
        if (plan.batch_size or 0) > labelled:
            raise ValueError(
                f"batch_size is {plan.batch_size}, and only {labelled} nodes have labels"
            )
        self._results.parent.mkdir(exist_ok=True)
        kind = plan.device.partition(":")[0]
        runs = {
            label: Run(
                machine="", device=kind, model=model.folder.name, label=label, mode=mode,
                batch_size=plan.batch_size, **facts,
            )
            for label, mode in variants.items()
        }  # fmt: skip
        for repeat in range(plan.test_times):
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
                    )
                    run = self._add_repeat(run, job)
                    runs[label] = storage.add(run, self._results, is_new=repeat == 0)
                advance(f"{run.model}, {run.dataset}, {label}")
        results = Results(runs.values())
        for text in disagreements(results):
            warnings.warn(text, stacklevel=3)
        return results

    def graph(self, dataset: PathLike) -> tuple[Path, dict[str, Any], int]:
        """Load a data set, and save it for the workers as plain tensors.

        Returns that file, the fields that a `Run` records, and the number of labelled nodes.
        """
        import torch

        from gdl_kit.perf._runs.graphs import load_graph

        if not isinstance(dataset, str | Path) or dataset not in self._graphs:
            name, data = load_graph(dataset)
            path = self._launcher.folder / f"graph-{len(self._graphs)}.pt"
            torch.save(data, path)
            facts = {"dataset": name, "nodes": len(data["x"]), "edges": data["edge_index"].size(1)}
            self._graphs[dataset] = path, facts, int(data["labelled"].sum())
        return self._graphs[dataset]

    def _add_repeat(self, run: Run, job: Job) -> Run:
        """Run the job, and return `run` with its measurements added."""
        fields = self._launcher.run(job)
        if fields["status"] != "ok" and "repeats_ms" in fields:  # it failed after the timings
            fault = f"{fields['status']}: {fields['error']}"
            later = {"operators": "operators", "utilisation": "utilisation", "peak_bytes": "memory"}
            lost = ", ".join(word for field, word in later.items() if field not in fields)
            fields |= {"status": "ok", "error": f"These were not measured: {lost} ({fault})."}
        for name in ("setup_ms", "first_epoch_ms", "inference_ms", "fingerprint"):
            fields[name] = (*getattr(run, name), *fields.get(name, ()))
        fields["repeats_ms"] = (*run.repeats_ms, *map(tuple, fields.get("repeats_ms", ())))
        if "operators" in fields:
            fields["operators"] = tuple(OperatorTime(**row) for row in fields["operators"])
        if "utilisation" in fields:  # it is reported once the trace is written
            fields["trace"] = Path(job.folder, TRACE)
        self._machine = self._machine or fields.get("environment", {}).get("hardware")
        machine = run.machine or self._machine or "unknown machine"
        return dataclasses.replace(run, machine=machine, **fields)


def resolve_worker_device(device: DeviceLike | int) -> str:
    """The name of the device for the workers. Raises DeviceError if they could not use it."""
    chosen = devices.require(f"cuda:{device}" if isinstance(device, int) else device or "auto")
    if devices.is_emulated(chosen):
        raise devices.DeviceError(EMULATED)
    if chosen.type == "hpu" and _holds_the_workers_card():
        raise devices.DeviceError(_CARD_HELD)
    return str(chosen)


def _holds_the_workers_card() -> bool:
    """Whether this process holds the card that the workers need. Asking does not take a card.

    It cannot tell whether other processes hold cards.
    """
    import torch

    hpu = vars(torch)["hpu"]
    # The workers inherit this variable, and with it ask for the very card that this process has.
    same_card = "HLS_MODULE_ID" in os.environ
    return hpu.is_initialized() and (same_card or hpu.device_count() < 2)


@contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[[str], None]]:
    from tqdm import tqdm

    with tqdm(total=total, disable=not shown, unit="run", leave=False, file=sys.stderr) as bar:

        def advance(finished: str) -> None:
            bar.set_postfix_str("".join(filter(str.isprintable, finished)), refresh=False)
            bar.update()

        yield advance


def _check_task(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(f"There is no task file {path}. Pass None for the default task.")
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"The task file {path} is not valid Python: {error}") from None
    names = {getattr(node, a, None) for node in ast.walk(tree) for a in ("name", "asname", "id")}
    if not names & {"loss", "optimizer"}:
        raise ValueError(f"{path} defines neither loss(output, y) nor optimizer(parameters)")
    return path
