"""GNNPerf's second step: train each variant, and measure it."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gdl_kit import device as devices
from gdl_kit.perf._compiler import translation
from gdl_kit.perf._compiler.translation import PathLike
from gdl_kit.perf._runs import storage
from gdl_kit.perf._runs.job import Plan
from gdl_kit.perf._runs.modes import label_modes, usual_modes
from gdl_kit.perf._runs.results import Results
from gdl_kit.perf._runs.session import Session

if TYPE_CHECKING:
    from gdl_kit.device import DeviceLike

_CARD_HELD = (
    "This process has already used the Gaudi card, and holds it until it ends. A card serves one "
    "process at a time, so the processes that profile() starts could not get it. Restart Python "
    "(in a notebook: the kernel) and call profile() before anything is put on the card, or shut "
    "this process down and run `gdl-kit bench`. To measure in this process, use profile_step(); "
    'to compare on the host, pass device="cpu".'
)


def profile(
    modes: Sequence[str] | None,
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
    """Train a model in each mode, and measure time, memory, utilisation and operators.

    Each repeat runs in a fresh process, and the variants take turns. When a repeat ends, it is
    added to `results.json` in the model's folder. A variant that fails still gives a `Run`, whose
    `status` says how it failed.

    Args:
        modes: for an ordinary torch or PyG model, any of "stock", "converted", "adapted", "padded"
            and "compiled", or a combination such as "converted+compiled"; "own" measures it alone.
            For a model in the model language, any of "pyg", "pyg-csr", "dgl" and "kit", which are
            translated as needed. None chooses the usual ones for the file.
        labels: a name for each mode; None uses the modes as the names.
        model_path: the model's file or folder, as for `translate`.
        task_path: a Python file with `loss(output, y)`, `optimizer(parameters)` or both. The
            defaults are cross-entropy (squared error for a float `y`) and Adam at 0.01.
        dataset_path: "cora", "citeseer", "pubmed", "karate", "synthetic", or a .pt or .npz file
            with `x`, `edge_index`, `y` and optionally `train_mask`. A torch model also takes many
            graphs: "mutag", "freesolv", "solubility", "qm9-small", or a saved list of graphs.
        epoch: timed epochs in each repeat. In batches, an epoch is one step, on one batch.
        device: "cpu", "cuda", "hpu" or a GPU's number; by default what `setup()` chooses. On the
            emulated device, a torch model's variants are checked and audited, and not timed.
        test_times: the number of repeats.
        batch_size: the graphs in a batch, by default 32. With one graph, train on samples around
            this many target nodes, not on the whole graph.
        fan_out: the number of neighbours that are sampled for each node at each hop.
        threads: the number of CPU threads that torch uses.
        timeout: the seconds that one repeat of one variant may take.
        machine: the machine's name in the results; by default the name of its hardware.
        progress: show a progress bar.

    Raises:
        DeviceError: the device is missing, it is emulated and the modes would only be timed, or
            this process holds the Gaudi card that the workers need.
    """
    from gdl_kit.perf._runs.launcher import Launcher

    chosen = resolve_worker_device(device)
    plan = Plan(
        chosen,
        epoch,
        test_times,
        batch_size,
        fan_out,
        threads,
        timeout,
        devices.is_emulated(chosen),
    )
    model = translation.find_model(model_path)
    task = None if task_path is None else _check_task(Path(task_path).expanduser().resolve())
    with Launcher() as launcher:
        session = Session(launcher, model.folder / storage.RESULTS, machine)
        if modes is None:
            in_batches = batch_size is not None or session.load(dataset_path).has_many_graphs
            modes = usual_modes(model.source, chosen, in_batches)
        variants = label_modes(modes, labels)
        with progress_bar(len(variants) * plan.repeats, progress) as advance:
            return session.compare(variants, model, task, dataset_path, plan, advance)


def resolve_worker_device(device: DeviceLike | int) -> str:
    """The name of the device for the workers. Raises DeviceError if they could not use it."""
    chosen = devices.require(f"cuda:{device}" if isinstance(device, int) else device or "auto")
    if chosen.type == "hpu" and not devices.is_emulated(chosen) and _holds_the_workers_card():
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
