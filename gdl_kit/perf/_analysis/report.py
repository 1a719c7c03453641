"""The handbook's five comparisons, and those of a torch model's variants, as Markdown."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gdl_kit._internal import files
from gdl_kit.perf._analysis.analyze import analyze
from gdl_kit.perf._analysis.measures import (
    MEASURES,
    epoch_with_range,
    grouped,
    place,
    variant_names,
    workload,
)
from gdl_kit.perf._analysis.verdict import Comparison, comparisons
from gdl_kit.perf._compiler.lowering.module import DISTRIBUTIONS
from gdl_kit.perf._runs.results import Results, Run, disagreements
from gdl_kit.perf._runs.variants import VARIANTS
from gdl_kit.perf._step.result import EMULATED
from gdl_kit.perf._views.labels import milliseconds

_DEVICES = {"hpu": "Gaudi", "cuda": "CUDA GPU", "cpu": "CPU"}
_VERSIONS = ("torch", *DISTRIBUTIONS, "habana_torch_plugin", "gdl_kit", "threads")


def report(results: Results, prices: Mapping[str, float] | None = None) -> str:
    """Markdown tables of time, memory, cost, scaling with the batch size, and latency.

    The variants of a torch model get one table for each data set instead, with a verdict.

    Args:
        results: the runs, from any number of machines.
        prices: the price of an hour, in any one currency, by machine or by kind of device.
    """
    prices = dict(prices or {})
    _check_prices(prices, {name for run in results for name in (run.machine, run.device)})
    others = [run for run in results if run.mode not in VARIANTS]
    whole = [run for run in others if not _is_sampled(run)]
    batches = [run for run in others if _is_sampled(run)]
    priced = [r for r in results if r in whole or (r.mode in VARIANTS and r.device != EMULATED)]
    name = variant_names(results)

    def table(runs: Sequence[Run], cell: Callable[[Run], str]) -> str:
        columns = list(dict.fromkeys(map(name, runs)))
        rows = []
        for title, group in grouped(runs, workload).items():
            cells = {name(run): cell(run) if run.status == "ok" else run.status for run in group}
            rows.append([title, *(cells.get(column, "not measured") for column in columns)])
        return _table(["Workload", *columns], rows) if rows else "Not measured."

    def cost(run: Run) -> str:
        price = prices.get(run.machine, prices.get(run.device))
        if price is None or not run.epoch_ms:
            return "no price"
        return f"{3.6e6 / run.epoch_ms / price:,.0f}"

    if prices:
        listed = ", ".join(f"{_text(key)} {price:g}" for key, price in prices.items())
        cost_note = f"Epochs for one unit of money, at the hourly prices given: {listed}."
    else:
        cost_note = "It needs hourly prices, and none was given."
    costs = ["## Cost-performance", cost_note, table(priced, cost) if prices else ""]
    sections = [
        "## Training time",
        "The median time of an epoch. In brackets are the medians of the fastest and the slowest "
        "repeat.",
        table(whole, epoch_with_range),
        "## Peak memory",
        "On a CPU this is the rise in the process's memory. On an accelerator it is the rise in "
        "the memory that tensors hold. The two cannot be compared.",
        table(whole, MEASURES["peak_memory"].cell),
        *costs,
        "## Scaling with the batch size",
        "Target nodes trained on per second. The time includes preparing the blocks, but not "
        "sampling them.",
        table(batches, _throughput),
        "## Inference latency",
        "The median and the 99th percentile (p50 / p99) of the time of a forward pass. A p99 needs "
        "100 passes, and – shows that there were fewer.",
        table(others, _latency),
    ]
    variants = [_variants(title, found) for title, found in comparisons(results).items()]
    if variants and not others:
        sections = costs if prices else []
    opening = ["# Benchmark report", _machines(results)]
    sections = [*opening, *variants, *sections, _problems(results, name)]
    return "\n\n".join(filter(None, sections)) + "\n"


def save_report_with_figures(text: str, results: Results, folder: Path) -> None:
    """Write the figures of `results` into `folder`, and `text` as `report.md`, which shows them."""
    folder.mkdir(parents=True, exist_ok=True)
    timed = Results(run for run in results if run.device != EMULATED)
    whole = Results(run for run in timed if run.mode in VARIANTS or not _is_sampled(run))
    bars = ["epoch_time", "peak_memory", "utilisation", "inference_p50"]
    if any(run.warm_up_ms for run in whole):
        bars.append("warm_up")
    charts = {bar: (whole, {"type": "histogram", "bar": bar}) for bar in bars}
    charts["operators"] = whole, {"type": "operator"}
    if any(_is_sampled(run) and run.status == "ok" for run in timed):
        charts["scaling"] = timed, {"type": "scaling"}
    text += "\n## Figures\n" if timed else ""
    for name, (runs, chart) in charts.items():
        if runs:
            analyze(runs, charts=[{**chart, "save_fig": folder / f"{name}.png"}])
            text += f"\n![{name.replace('_', ' ')}]({name}.png)\n"
    files.write_text(folder / "report.md", text)


def _is_sampled(run: Run) -> bool:
    return run.batch_size is not None and run.graphs == 1


def _variants(title: str, comparison: Comparison) -> str:
    notes = [f"- {_text(r.label)}: {_text(' '.join(r.notes))}" for r in comparison.runs if r.notes]
    parts = [
        f"## Which variant helps: {_text(title)}",
        _text(comparison.conclusion()),
        _table(*comparison.table(), numbers=False, aligned=True),
        comparison.legend(),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts))


def _check_prices(prices: Mapping[str, float], known: set[str]) -> None:
    for key, price in prices.items():
        if not isinstance(price, int | float) or not 0 < price < float("inf"):
            raise ValueError(f"the price of {key!r} must be a positive number, got {price!r}")
        if key not in known:
            raise ValueError(f"a price is given for {key!r}, but the results have {sorted(known)}")


def _machines(results: Results) -> str:
    rows = []
    for kind in {**_DEVICES, **dict.fromkeys(run.device for run in results)}:
        title, machines = _DEVICES.get(kind, kind), grouped(results.select(device=kind), place)
        for runs in machines.values():
            known = {key: value for run in runs for key, value in run.environment.items()}
            versions = ", ".join(f"{key} {known[key]}" for key in _VERSIONS if key in known)
            if adapted := sorted({run.label for run in runs if "adapted" in run.environment}):
                versions += f"; {', '.join(adapted)} ran on the kit's kernels, through adapt()"
            rows.append([title, runs[0].machine, known.get("hardware", ""), versions])
        if not machines:
            rows.append([title, "not measured", "", ""])
    return _table(["Device", "Machine", "Hardware", "Software"], rows, numbers=False)


def _throughput(run: Run) -> str:
    return f"{1e3 * (run.batch_size or 0) / run.epoch_ms:,.0f}" if run.epoch_ms else "not measured"


def _latency(run: Run) -> str:
    return " / ".join("–" if ms is None else milliseconds(ms) for ms in (run.p50_ms, run.p99_ms))


def _problems(results: Results, name: Callable[[Run], str]) -> str:
    lines = [f"{workload(r)}, {name(r)}: {r.status}: {r.error}" for r in results if r.error]
    for title, group in grouped(results, workload).items():
        lines += [f"{title}: {text}" for text in disagreements(group)]
    return "## Problems\n\n" + "\n".join(f"- {_text(line)}" for line in lines) if lines else ""


def _table(
    heads: Sequence[str], rows: Sequence[Sequence[str]], numbers: bool = True, aligned: bool = False
) -> str:
    """With `aligned`, the columns line up in a terminal too."""
    texts = [list(map(_text, row)) for row in (heads, *rows)]
    rule = "|---|" + ("--:|" if numbers else "---|") * (len(heads) - 1)
    if aligned:
        widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
        texts = [list(map(str.ljust, row, widths)) for row in texts]
        rule = "|" + "".join("-" * (width + 2) + "|" for width in widths)
    lines = ["| " + " | ".join(row) + " |" for row in texts]
    return "\n".join([lines[0], rule, *lines[1:]])


def _text(text: str) -> str:
    """Labels come from users and from other people's files, and must not become markup."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)
