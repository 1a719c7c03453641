"""`gdl-kit bench`: the handbook's comparisons on this machine, or a report from several."""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit import device as devices
from gdl_kit import gaudi

if TYPE_CHECKING:
    from gdl_kit.perf import Results


def add_command(commands: Any) -> None:
    bench = commands.add_parser(
        "bench",
        help="compare your model's variants, or PyG, DGL and the kit, on this machine",
        description="Measure training time, memory, scaling with the batch size and inference "
        "latency, and print a report. Given your own PyG model with --models, say whether "
        "converting, adapting or compiling it helps. Given result files, measure nothing and "
        "report on them.",
    )
    add = bench.add_argument
    add("files", metavar="RESULTS", nargs="*", type=Path, help="result files to merge")
    add("--device", help="cpu, cuda or hpu; by default the best there is")
    add(
        "--emulate", action="store_true",
        help="rehearse your model's variants on the emulated Gaudi: checked and audited, not timed",
    )  # fmt: skip
    add("--quick", action="store_true", help="Cora only and one repeat, in under two minutes")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the file to add the results to; by default bench.json, or bench-quick.json",
    )
    add("--machine", metavar="NAME", help="the machine's name; by default that of its hardware")
    add(
        "--price", metavar="[NAME=]PRICE", action="append", default=[], type=_price,
        help="the price of an hour on a machine or a kind of device; repeat it for each",
    )  # fmt: skip
    add("--report", type=Path, metavar="DIR", help="write report.md and the figures there too")
    add("--models", nargs="+", metavar="MODEL", help="the kit's models, or your own files")
    add("--datasets", nargs="+", metavar="DATA", help="names such as cora or mutag, or files")
    add(
        "--modes", nargs="+", metavar="MODE",
        help="for a PyG model: stock, converted, adapted, padded, compiled, or several joined by "
        "+; for the model language: pyg, pyg-csr, dgl or kit",
    )  # fmt: skip
    add(
        "--batch-sizes",
        nargs="*",
        type=int,
        metavar="N",
        help="the graphs in a batch, by default 32; with one graph, the batch sizes for the "
        "scaling comparison, where giving none skips it",
    )
    add("--epochs", type=int, metavar="N", help="timed epochs in a repeat")
    add("--repeats", type=int, metavar="N", help="repeats of each variant, each in a new process")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="the time limit for a repeat")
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
    from gdl_kit.perf import report
    from gdl_kit.perf._for_kit import save_report_with_figures

    if not options.files and options.output is None:
        options.output = Path("bench-quick.json" if options.quick else "bench.json")
    try:
        results = _merge(options.files, options.output) if options.files else _measure(options)
        text = report(results, _prices_by_name(dict(options.price), results))
        print(text, end="")
        if options.report:
            save_report_with_figures(text, results, options.report)
    except (ValueError, ModuleNotFoundError, devices.DeviceError) as error:
        print(f"gdl-kit bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"\nStopped. The runs that finished are in {options.output}", file=sys.stderr)
        return 130
    failed = any(run.status not in ("ok", "unavailable") or run.agrees is False for run in results)
    return 1 if failed and not options.files else 0


def _merge(paths: list[Path], output: Path | None) -> Results:
    from gdl_kit.perf import Results

    if models := [path for path in paths if path.suffix == ".py"]:
        raise ValueError(f"{models[0]} is not a file of results. Use --models {models[0]}")
    results = Results.load(*paths)
    if replaced := sum(len(Results.load(path)) for path in paths) - len(results):
        print(
            f"{replaced} runs are left out, because a later file has the same runs under the same "
            "machine name.",
            file=sys.stderr,
        )
    if output is not None:
        earlier = Results.load(output) if output.exists() else Results()
        (earlier + results).save(output)
    return results


def _measure(options: argparse.Namespace) -> Results:
    from gdl_kit.perf._for_kit import resolve_worker_device, run_benchmark

    start = time.monotonic()
    if options.emulate:
        if options.device not in (None, "hpu"):
            raise ValueError(f"--emulate runs on hpu, so leave out --device {options.device}")
        gaudi.emulate()
    device = resolve_worker_device("hpu" if options.emulate else options.device)
    for name, _ in options.price:
        if name not in ("", options.machine, device.partition(":")[0]):
            raise ValueError(
                f"a price is given for {name!r}: add --machine, or give just the number"
            )
    results = run_benchmark(
        options.output,
        device,
        quick=options.quick,
        machine=options.machine,
        models=options.models,
        datasets=options.datasets,
        modes=options.modes,
        batch_sizes=options.batch_sizes,
        epochs=options.epochs,
        repeats=options.repeats,
        timeout=options.timeout,
    )
    taken = time.monotonic() - start
    print(f"{len(results)} runs in {taken:.0f} s, added to {options.output}", file=sys.stderr)
    return results


def _prices_by_name(prices: dict[str, float], results: Results) -> dict[str, float]:
    """A price that was given without a name belongs to the only machine in the results."""
    if "" in prices:
        machines = sorted({run.machine for run in results})
        if len(machines) != 1:
            raise ValueError(
                f"say which machine each price is for, as --price NAME=PRICE: {machines}"
            )
        prices[machines[0]] = prices.pop("")
    return prices
