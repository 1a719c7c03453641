"""The explorer over results: ipywidgets controls wired to the views in `results_html`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets

from gdl_kit.perf._analysis.measures import MEASURES, data_name, variant_names, workload
from gdl_kit.perf._analysis.verdict import comparisons
from gdl_kit.perf._runs.results import Results, Run
from gdl_kit.perf._views import results_html as views
from gdl_kit.perf._views.step_widget import labelled, stylesheet, view_buttons

_ALL = "all"
_SAME_WORK = "the same work"


class ResultsExplorer(widgets.VBox):
    def __init__(self, results: Results) -> None:
        self._results, self._name, self._busy = results, variant_names(results), False
        self._model = widgets.Dropdown(**labelled("Model", "170px"))
        self._data = widgets.Dropdown(**labelled("Data set", "280px"))
        self._variant = widgets.Dropdown(**labelled("Back end", "280px"))
        self._comparisons = list(comparisons(results).values())
        verdict = ["Verdict"] if self._comparisons else []
        self._view = view_buttons(*verdict, "Back ends", "Operators", "Compare")
        titles = [(measure.title, key) for key, measure in MEASURES.items()]
        self._measure = widgets.Dropdown(
            options=titles, value="epoch_time", **labelled("Measure", "240px")
        )
        self._category = widgets.Dropdown(**labelled("Category", "220px"))
        self._other = widgets.Dropdown(**labelled("Against", "250px"))
        self._other_work = widgets.Dropdown(**labelled("On", "280px"))
        export = widgets.Button(description="Export Chrome trace", layout={"width": "160px"})
        self._headline, self._body, self._link = widgets.HTML(), widgets.HTML(), widgets.HTML()

        choice = widgets.HBox([self._model, self._data, self._variant])
        detail = widgets.HBox(
            [self._view, self._measure, self._category, self._other, self._other_work]
        )
        self._footer = widgets.HBox([export, self._link], layout={"align_items": "center"})
        super().__init__([stylesheet(), choice, self._headline, detail, self._body, self._footer])
        self.add_class("gdl-profile").add_class("gdl-results")
        for control in (*choice.children, *detail.children):
            control.observe(self._redraw, names="value")
        export.on_click(self._export)
        self._redraw()

    def __repr__(self) -> str:
        return f"<explorer of {len(self._results)} runs: run this cell to use it>"

    def _export(self, _button: object) -> None:
        self._link.value = views.trace_link(self._run)

    def _redraw(self, _change: object = None) -> None:
        if self._busy:  # changing a control's options changes its value
            return
        self._busy = True
        try:
            self._draw()
        finally:
            self._busy = False

    def _draw(self) -> None:
        model = _set_options(self._model, (run.model for run in self._results))
        of_model = self._results.select(model=model)
        data = _set_options(self._data, map(data_name, of_model))
        rivals = [run for run in of_model if data_name(run) == data]
        names = list(map(self._name, rivals))
        run = self._run = rivals[names.index(_set_options(self._variant, names))]
        view = self._view.value
        other = self._run_to_compare_with(run) if view == "Compare" else None
        chosen = _set_options(self._category, [_ALL, *run.shares, *(other.shares if other else ())])
        category = None if chosen == _ALL else chosen

        shown = {
            self._measure: view == "Back ends",
            self._category: view in ("Operators", "Compare"),
            self._other: view == "Compare",
            self._other_work: view == "Compare",
            self._footer: views.has_trace(run),
        }
        for control, visible in shown.items():
            control.layout.display = None if visible else "none"
        self._headline.value, self._link.value = views.headline(run), ""
        if view == "Verdict":
            self._body.value = self._verdict_on(run)
        elif view == "Back ends":
            self._body.value = views.variants_view(
                rivals, names, run, MEASURES[self._measure.value]
            )
        elif view == "Operators":
            self._body.value = views.operators_view(run, category)
        elif other is None:
            self._body.value = '<p class="gdl-empty">No other back end ran this work.</p>'
        else:
            titles = [f"{self._name(one)} on {workload(one)}" for one in (run, other)]
            self._body.value = views.comparison_view(run, other, titles, category)

    def _verdict_on(self, run: Run) -> str:
        for comparison in self._comparisons:
            if run in comparison.runs:
                return views.verdict_view(comparison, run)
        return '<p class="gdl-empty">Only the variants of a torch model get a verdict.</p>'

    def _run_to_compare_with(self, run: Run) -> Run | None:
        """Another back end on the same work, unless the reader has chosen other work."""
        other_work = [workload(r) for r in self._results if workload(r) != workload(run)]
        chosen = _set_options(self._other_work, [_SAME_WORK, *other_work])
        work = workload(run) if chosen == _SAME_WORK else chosen
        others = {self._name(r): r for r in self._results if workload(r) == work and r is not run}
        return others.get(_set_options(self._other, others))


def _set_options(control: widgets.Dropdown, choices: Iterable[str]) -> Any:
    """Set the options, keep the choice if it is still among them, and return it."""
    options, before = tuple(dict.fromkeys(choices)), control.value
    if options != control.options:
        control.options = options
        control.value = before if before in options else next(iter(options), None)
    return control.value
