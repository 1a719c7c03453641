"""`gdl-kit bench`: the handbook's comparisons on this machine, or a report from several."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit import device as devices

if TYPE_CHECKING:
    from gdl_kit.perf._runs.results import Results

_MODELS = ("gcn", "sage", "gat", "gin")
_DATASETS = ("cora", "citeseer", "pubmed", "synthetic")
_BATCH_SIZES, _QUICK_BATCH_SIZES = (64, 256, 1024, 4096), (64, 1024)
_LARGE = 500_000  # edges; such a graph gets a fifth of the epochs


def add_command(commands: Any) -> None:
    bench = commands.add_parser(
        "bench",
        help="compare PyG, DGL and the kit on this machine",
        description="Measure training time, memory, scaling with the batch size and inference "
        "latency, and print a report. Given result files, measure nothing and report on them.",
    )
    add = bench.add_argument
    add("files", metavar="RESULTS", nargs="*", type=Path, help="result files to merge")
    add("--device", help="cpu, cuda or hpu; by default the best there is")
    add("--quick", action="store_true", help="Cora only and one repeat, in under two minutes")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="by default bench.json, or bench-quick.json",
    )
    add("--machine", metavar="NAME", help="its name in the results; by default the hardware's")
    add(
        "--price", metavar="[NAME=]PRICE", action="append", default=[], type=_price,
        help="the price of an hour on a machine or a kind of device; repeat it for each",
    )  # fmt: skip
    add("--report", type=Path, metavar="DIR", help="write report.md and the figures there too")
    add("--models", nargs="+", metavar="MODEL", help="the kit's models, or your own files")
    add("--datasets", nargs="+", metavar="DATA", help="names, or saved graphs")
    add("--modes", nargs="+", metavar="MODE", help="pyg, pyg-csr, dgl, kit")
    add("--batch-sizes", nargs="*", type=int, metavar="N", help="for the scaling; none skips it")
    add("--epochs", type=int, metavar="N", help="timed epochs in a repeat")
    add("--repeats", type=int, metavar="N", help="processes for each variant")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one of those")
    bench.set_defaults(run=_run)


def _price(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        price = float(number)
    except ValueError:
        price = 0
    if not 0 < price < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a number like 2.50 or a100=2.50, got {text!r}")
    return name, price


def _run(options: argparse.Namespace) -> int:
    from gdl_kit.perf._analysis.report import report
    from gdl_kit.perf._runs.results import Results

    try:
        if options.files:
            results = Results.load(*options.files)
            if hidden := sum(len(Results.load(file)) for file in options.files) - len(results):
                print(
                    f"{hidden} runs have a later one of the same machine name, which hides them.",
                    file=sys.stderr,
                )
            if options.output:
                earlier = Results.load(*[options.output] * options.output.exists())
                (earlier + results).save(options.output)
        else:
            options.output = options.output or Path(f"bench{'-quick' * options.quick}.json")
            results = _measure(options)
        text = report(results, _named(dict(options.price), results))
        print(text, end="")
        if options.report:
            _write_report(text, results, options.report)
    except (ValueError, ModuleNotFoundError, devices.DeviceError) as error:
        print(f"gdl-kit bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"\nStopped. The runs that finished are in {options.output}", file=sys.stderr)
        return 130
    failed = any(run.status not in ("ok", "unavailable") for run in results)
    return int(failed and not options.files)


def _named(prices: dict[str, float], results: Results) -> dict[str, float]:
    if "" in prices:
        machines = sorted({run.machine for run in results})
        if len(machines) != 1:
            raise ValueError(
                f"say which machine each price is for, as --price NAME=PRICE: {machines}"
            )
        prices[machines[0]] = prices.pop("")
    return prices


def _measure(options: argparse.Namespace) -> Results:
    from gdl_kit.perf import _files
    from gdl_kit.perf._compiler import translation
    from gdl_kit.perf._compiler.language.source import read_program
    from gdl_kit.perf._compiler.lowering.module import BACKENDS
    from gdl_kit.perf._runs.job import Plan
    from gdl_kit.perf._runs.launcher import Launcher
    from gdl_kit.perf._runs.profile import Session, progress_bar, resolve_device
    from gdl_kit.perf._runs.results import Results

    start, device, results = time.monotonic(), resolve_device(options.device), Results()
    _files.check_destination(options.output)
    for name, _ in options.price:
        if name not in ("", options.machine, device.partition(":")[0]):
            raise ValueError(
                f"a price is given for {name!r}: add --machine, or give just the number"
            )
    usual = (
        ["pyg", "kit"] if device == "hpu" else ["pyg", "dgl", "kit"] if options.quick else BACKENDS
    )
    variants = translation.pair_up(options.modes or list(usual), None, tuple(BACKENDS))
    repeats = _given(options.repeats, 1 if options.quick else 3)
    with Launcher() as launcher:
        session, folder = Session(launcher, options.output, options.machine), launcher.folder / "m"
        models = {}
        for name in options.models or _MODELS:
            shipped = name in translation.MODELS
            model = translation.find_model(
                translation.copy_models(folder, name)[name] if shipped else name
            )
            read_program(model.source)
            models[name] = model
        work = []
        for name, dataset, batch_size in _workloads(options, list(models)):
            epochs = 10 if options.quick else 20
            _, facts, labelled = session.graph(dataset)
            if (batch_size or 0) > labelled and options.batch_sizes is None:
                continue
            if facts["edges"] > _LARGE and batch_size is None:
                epochs //= 5
            plan = Plan(
                device, _given(options.epochs, epochs), repeats, batch_size, timeout=options.timeout
            )
            work.append((models[name], dataset, plan))
        with progress_bar(len(work) * len(variants) * repeats, sys.stderr.isatty()) as advance:
            for model, dataset, plan in work:
                results += session.compare(variants, model, None, dataset, plan, advance)
    taken = time.monotonic() - start
    print(f"{len(results)} runs in {taken:.0f} s, added to {options.output}", file=sys.stderr)
    return results


def _given(value: int | None, default: int) -> int:
    return default if value is None else value


def _workloads(
    options: argparse.Namespace, models: list[str]
) -> Iterator[tuple[str, str, int | None]]:
    datasets = options.datasets or (_DATASETS[:1] if options.quick else _DATASETS)
    for dataset in datasets:
        for model in models:
            yield model, dataset, None
    usual = _QUICK_BATCH_SIZES if options.quick else _BATCH_SIZES
    for size in usual if options.batch_sizes is None else options.batch_sizes:
        yield "sage" if "sage" in models else models[0], datasets[-1], size


def _write_report(text: str, results: Results, folder: Path) -> None:
    from gdl_kit.perf import _files
    from gdl_kit.perf._analysis.analyze import analyze

    folder.mkdir(parents=True, exist_ok=True)
    whole = results.select(batch_size=[None])
    bars = ("epoch_time", "peak_memory", "utilisation", "inference_p50")
    charts = {bar: (whole, {"type": "histogram", "bar": bar}) for bar in bars}
    charts["operators"] = whole, {"type": "operator"}
    if any(run.batch_size and run.status == "ok" for run in results):
        charts["scaling"] = results, {"type": "scaling"}
    text += "\n## Figures\n"
    for name, (runs, chart) in charts.items():
        if runs:
            analyze(runs, charts=[{**chart, "save_fig": folder / f"{name}.png"}])
            text += f"\n![{name.replace('_', ' ')}]({name}.png)\n"
    _files.write_text(folder / "report.md", text)
