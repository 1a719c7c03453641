"""Says which variants of a torch model help it, and calls nothing a win that may be noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gdl_kit.perf._analysis.measures import MEASURES, epoch_with_range, grouped, place, workload
from gdl_kit.perf._runs.results import Run
from gdl_kit.perf._runs.variants import STOCK, VARIANTS
from gdl_kit.perf._step.result import EMULATED
from gdl_kit.perf._views.labels import duration, milliseconds

FASTER, SLOWER, UNCLEAR = "faster", "slower", "within the noise"
TOO_FEW, UNCHANGED, WRONG = "too few repeats", "changes nothing", "wrong results"
_SIGNIFICANCE = 0.051  # just over 1 in 20, the chance that three repeats all beat three others
_LEAST_REPEATS = 3
_LEAST_RATIO = 1.1  # a few repeats can agree more closely than the machine's noise by chance
_NOTICEABLE_MS = 1000
_MEASURES = {"Warm-up": "warm_up", "Inference": "inference_p50", "Memory": "peak_memory"}


class Verdict(NamedTuple):
    run: Run
    outcome: str
    ratio: float | None  # of the time of its step to the stock model's


class Comparison:
    """The variants of one model, on one data set and one machine."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.is_rehearsal = runs[0].device == EMULATED
        self.stock = next((run for run in runs if run.mode == STOCK), None)
        self.verdicts = [Verdict(run, self._outcome(run), self._ratio(run)) for run in runs]

    def conclusion(self) -> str:
        """The answer to the question of which variant to use, in a few sentences."""
        working = [run for run in self.runs if run.status == "ok" and run.agrees is not False]
        if not working:
            return "No variant both ran and gave the right results."
        sentences = self._on_pitfalls(working) if self.is_rehearsal else self._on_speed(working)
        if failed := [run for run in self.runs if run.status != "ok"]:
            sentences.append(f"{_listed(failed)} did not run to the end.")
        if wrong := [run for run in self.runs if run.status == "ok" and run.agrees is False]:
            sentences.append(
                f"Do not rely on {_listed(wrong)}, whose results are not the stock model's."
            )
        return " ".join(sentences)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The heads and the rows, as plain text."""
        heads = ["Pitfalls"] if self.is_rehearsal else ["Step", "Ratio", *_MEASURES]
        rows = []
        for run, outcome, ratio in self.verdicts:
            if run.status != "ok":
                cells = ["–"] * len(heads)
            elif self.is_rehearsal:
                cells = [", ".join(run.pitfalls) or "none"]
            else:
                cells = [epoch_with_range(run), f"{ratio:.2f}×" if ratio else "–"]
                cells += [MEASURES[key].cell(run) for key in _MEASURES.values()]
            results = {True: "same", False: "differ", None: "not checked"}[run.agrees]
            rows.append([run.label, outcome, results, *cells])
        return ["Variant", "Verdict", "Results", *heads], rows

    def legend(self) -> str:
        results = "Results compares the outputs and gradients with the stock model's on the CPU."
        if self.is_rehearsal:
            return f"{results} The troubleshooting page explains each pitfall."
        return (
            f"{results} Step is the median time of a training step, with the fastest and the "
            "slowest repeat in brackets, and Ratio divides it by the stock model's. Warm-up is "
            "the time of the steps before those, with any compilation."
        )

    def _outcome(self, run: Run) -> str:
        if run.status != "ok":
            return run.status
        if run.agrees is False:
            return WRONG
        if run.mode != STOCK and not run.changes:
            return UNCHANGED
        if self.is_rehearsal:
            return "runs"
        if run.mode == STOCK:
            return "the baseline"
        if self.stock is None or self._ratio(run) is None:
            return "no baseline"
        return self._against_stock(run, self.stock)

    def _ratio(self, run: Run) -> float | None:
        if self.stock is None or self.stock.status != "ok" or run.status != "ok":
            return None
        return run.epoch_ms / self.stock.epoch_ms if run.epoch_ms and self.stock.epoch_ms else None

    def _against_stock(self, run: Run, stock: Run) -> str:
        if min(len(run.repeats_ms), len(stock.repeats_ms)) < _LEAST_REPEATS:
            return TOO_FEW
        # A variant that changes nothing is the stock model again, and shows more of its noise.
        alike = [other for other in self.runs if other.status == "ok" and not other.changes]
        theirs, mine = _repeat_medians(alike or [stock]), _repeat_medians([run])
        if _is_clearly_less(mine, theirs):
            return FASTER
        return SLOWER if _is_clearly_less(theirs, mine) else UNCLEAR

    def _on_speed(self, working: Sequence[Run]) -> list[str]:
        stock = self.stock
        if stock is None or stock.status != "ok" or not stock.epoch_ms:
            times = [f"{r.label} takes {milliseconds(r.epoch_ms)}" for r in working if r.epoch_ms]
            return [f"There is no stock run to compare with. For a step, {', '.join(times)}."]
        if len(self.runs) == 1:
            return ["Only the stock model ran, so there is nothing to compare."]
        faster = sorted(self._with(FASTER), key=lambda run: run.epoch_ms or 0)
        sentences = []
        if faster:
            sentences += _describe_win(faster[0], stock)
        elif not self._with(TOO_FEW):
            sentences.append("No variant trains clearly faster than the stock model.")
        best = _repeat_medians(faster[:1])
        tied = [run for run in faster[1:] if not _is_clearly_less(best, _repeat_medians([run]))]
        if tied:
            sentences.append(f"Within the noise, as fast as {faster[0].label}: {_listed(tied)}.")
        if others := [run for run in faster[1:] if run not in tied]:
            sentences.append(f"Also faster than stock: {_listed(others)}.")
        if slower := self._with(SLOWER):
            sentences.append(f"Slower than stock: {_listed(slower)}.")
        if undecided := self._with(TOO_FEW):
            sentences.append(
                f"It takes {_LEAST_REPEATS} repeats to tell the time of {_listed(undecided)} from "
                "noise."
            )
        gaps = [abs((self._ratio(run) or 1) - 1) for run in self._with(UNCHANGED)]
        if max(gaps, default=0) > _LEAST_RATIO - 1:
            sentences.append(
                f"The times are noisy: a variant that changes nothing differs by {max(gaps):.0%}."
            )
        return sentences

    def _on_pitfalls(self, working: Sequence[Run]) -> list[str]:
        sentences = ["This is a rehearsal on the emulated device, so nothing was timed."]
        if clean := [run for run in working if not run.pitfalls]:
            return [*sentences, f"The audit found no pitfall in {_listed(clean)}."]
        fewest = min(len(run.pitfalls) for run in working)
        best = [run for run in working if len(run.pitfalls) == fewest]
        if len(best) == len(working):
            return [*sentences, f"The audit found pitfalls in {_listed(best)}."]
        return [*sentences, f"The audit found pitfalls in each, and the fewest in {_listed(best)}."]

    def _with(self, outcome: str) -> list[Run]:
        return [verdict.run for verdict in self.verdicts if verdict.outcome == outcome]


def comparisons(runs: Sequence[Run]) -> dict[str, Comparison]:
    """The comparisons of variants among the runs, by their titles."""
    variants = [run for run in runs if run.mode in VARIANTS]
    has_one_place = len(set(map(place, runs))) == 1

    def title(run: Run) -> str:
        return workload(run) if has_one_place else f"{workload(run)}, on {place(run)}"

    return {name: Comparison(group) for name, group in grouped(variants, title).items()}


def _describe_win(best: Run, stock: Run) -> list[str]:
    step_ms, stock_ms = best.epoch_ms or 0, stock.epoch_ms or 0
    sentences = [
        f"{best.label} helps: it trains {stock_ms / step_ms:.1f} times as fast as stock, at "
        f"{milliseconds(step_ms)} a step against {milliseconds(stock_ms)}."
    ]
    extra_ms = (best.cold_start_ms or 0) - (stock.cold_start_ms or 0)
    if extra_ms > _NOTICEABLE_MS:
        steps = math.ceil(extra_ms / (stock_ms - step_ms))
        sentences.append(
            f"Its warm-up takes {duration(extra_ms)} longer, which it wins back in {steps:,} steps."
        )
    if best.agrees is None:
        sentences.append("Its results were not checked.")
    return sentences


def _is_clearly_less(times: Sequence[float], others: Sequence[float]) -> bool:
    from scipy.stats import mannwhitneyu

    chance = mannwhitneyu(times, others, alternative="less", method="exact").pvalue
    is_large = statistics.median(others) > _LEAST_RATIO * statistics.median(times)
    return is_large and chance < _SIGNIFICANCE


def _repeat_medians(runs: Sequence[Run]) -> list[float]:
    return [statistics.median(repeat) for run in runs for repeat in run.repeats_ms]


def _listed(runs: Sequence[Run]) -> str:
    *others, last = (run.label for run in runs)
    return f"{', '.join(others)} and {last}" if others else last
