"""The results explorer's views, as plain functions from runs to HTML. Outside text is escaped."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from html import escape

from gdl_kit.perf._analysis.advice import diagnose, distortion
from gdl_kit.perf._analysis.measures import MEASURES, Measure, comparable
from gdl_kit.perf._analysis.verdict import Comparison
from gdl_kit.perf._runs.distortion import profiled_ms
from gdl_kit.perf._runs.results import Run
from gdl_kit.perf._step.breakdown import breakdown, keep_top
from gdl_kit.perf._views import step_html
from gdl_kit.perf._views.labels import PHASE_COLORS, milliseconds

_ROWS = 12
_MAX_LINK_BYTES = 20_000_000


def headline(run: Run) -> str:
    notes = {
        "epoch_time": f"median of {sum(map(len, run.repeats_ms))} epochs",
        "inference_p50": f"p99: {MEASURES['inference_p99'].cell(run)}",
        "peak_memory": "the process's" if run.device == "cpu" else "tensors on the device",
        "utilisation": "of the CPU's threads" if run.device == "cpu" else "kernels over wall time",
    }
    cards = [
        (MEASURES[k].title, f"<b>{escape(MEASURES[k].cell(run))}</b>", n) for k, n in notes.items()
    ]
    words = f'<p class="gdl-advice">{escape(diagnose(run))}</p>'
    return (step_html.cards(cards) if run.status == "ok" and run.repeats_ms else "") + words


def verdict_view(comparison: Comparison, chosen: Run) -> str:
    heads, rows = comparison.table()
    table = step_html.table(heads, [list(map(escape, row)) for row in rows])
    return (
        f'<p class="gdl-advice"><b>{escape(comparison.conclusion())}</b></p>'
        f'<div class="gdl-verdicts">{table}</div>' + _about(chosen, comparison.legend())
    )


def variants_view(runs: Sequence[Run], names: Sequence[str], chosen: Run, measure: Measure) -> str:
    fair = comparable(measure, runs)
    values = [fair.of(run) for run in runs]
    top, base = max(filter(None, values), default=0), fair.of(chosen)
    rows = []
    for run, name, value in zip(runs, names, values, strict=True):
        alike = measure.field != "peak_bytes" or (run.device == "cpu") == (chosen.device == "cpu")
        ratio = f"{value / base:.2f}×" if value and base and alike else "–"
        bar = step_html.plain_bar(value or 0, top, chosen=run is chosen)
        rows.append([step_html.name(name), bar, escape(measure.cell(run)), ratio])
    remark = f"{measure.title}, and its ratio to this run's."
    if fair is not measure:
        remark += " The numbers of epochs differ, so the bars and ratios compare one epoch."
    return step_html.table(["Back end", "", "Value", "Ratio"], rows) + _about(chosen, remark)


def operators_view(run: Run, category: str | None) -> str:
    """The time by category or, if `category` is given, by operator within it."""
    inside = [entry for entry in run.operators if category in (None, entry.category)]
    by = "category" if category is None else "operator"
    rows = keep_top(breakdown(inside, by=by), _ROWS)
    if not rows:
        return '<p class="gdl-empty">No operators were recorded.</p>'
    legend = "".join(step_html.key(phase, phase) for phase in PHASE_COLORS)
    return (
        step_html.operator_table(rows, by)
        + f'<p class="gdl-note">{legend}</p>'
        + _about(run, f"Self time on the {run.clock} in an epoch, under the profiler.")
    )


def comparison_view(run: Run, other: Run, names: Sequence[str], category: str | None) -> str:
    by = "category" if category is None else "operator"
    mine, theirs = (
        {
            row.name: row.total_ms
            for row in breakdown([e for e in r.operators if category in (None, e.category)], by=by)
        }
        for r in (run, other)
    )
    if not run.operators or not other.operators:
        return '<p class="gdl-empty">One of the two runs has no operators.</p>'
    pairs = {name: (mine.get(name, 0.0), theirs.get(name, 0.0)) for name in {**mine, **theirs}}
    longest = max(map(max, pairs.values()), default=0)
    rows = []
    by_difference = sorted(pairs, key=lambda name: -abs(pairs[name][0] - pairs[name][1]))
    for name in by_difference[:_ROWS]:
        a, b = pairs[name]
        bars = step_html.plain_bar(a, longest, chosen=True)
        bars += step_html.plain_bar(b, longest, chosen=False)
        pair = f'<div class="gdl-pair">{bars}</div>'
        rows.append([step_html.name(name), pair, milliseconds(a), milliseconds(b)])
    note = f"A is {names[0]}; B, in grey, is {names[1]}. The largest differences come first."
    if run.clock != other.clock:
        note += f" A's times are the {run.clock}'s, and B's the {other.clock}'s."
    return (
        f'<p class="gdl-advice">{escape(_verdict(run, other))}</p>'
        + step_html.table([by.capitalize(), "", "A", "B"], rows)
        + f'<p class="gdl-note">{escape(note)}</p>'
    )


def _verdict(a: Run, b: Run) -> str:
    """Both runs' timed and profiled epochs, and why the two may rank them differently."""
    if not a.epoch_ms or not b.epoch_ms:
        return ""
    profiled_a, profiled_b = profiled_ms(a.operators), profiled_ms(b.operators)
    sentences = [
        f"A timed epoch takes {milliseconds(a.epoch_ms)} in A and {milliseconds(b.epoch_ms)} in B.",
        f"The profiles add up to {milliseconds(profiled_a)} and {milliseconds(profiled_b)}.",
    ]
    if (a.epoch_ms < b.epoch_ms) != (profiled_a < profiled_b):
        sentences.append(
            "They rank the two runs the other way round. Trust the timed epochs: a profile covers "
            "only two epochs, and the profiler slows some operators more than others."
        )
    if warning := distortion(b):  # the headline has A's
        sentences.append(f"B: {warning}")
    return " ".join(sentences)


def has_trace(run: Run) -> bool:
    return run.trace is not None and run.trace.is_file()


def trace_link(run: Run) -> str:
    if run.trace is None or not has_trace(run):
        return "<small>This run has no trace beside its results.</small>"
    if run.trace.stat().st_size > _MAX_LINK_BYTES:
        return f"<small>Too large for a link. It is {escape(str(run.trace))}</small>"
    content = base64.b64encode(run.trace.read_bytes()).decode()
    return (
        f'<a class="gdl-link" download="{escape(run.trace.name)}" '
        f'href="data:application/gzip;base64,{content}">Download the trace</a> '
        "<small>and open it in Perfetto or chrome://tracing</small>"
    )


def _about(run: Run, remark: str) -> str:
    known = run.environment
    facts = [run.label, run.machine, run.device, f"{run.nodes:,} nodes", f"{run.edges:,} edges"]
    if run.graphs > 1:
        facts.append(f"{run.graphs:,} graphs")
    facts += [f"{key} {known[key]}" for key in ("threads", "torch") if key in known]
    if "adapted" in known:
        facts.append("on the kit's kernels, through adapt()")
    return f'<p class="gdl-note">{escape(" · ".join(facts))}. {escape(remark)}</p>'
