"""The explorer over step profiles: ipywidgets controls wired to the views in `step_html`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources

import ipywidgets as widgets

from gdl_kit.perf._step.breakdown import PHASES
from gdl_kit.perf._step.result import StepProfile
from gdl_kit.perf._views import step_html
from gdl_kit.perf._views.labels import run_names


class Explorer(widgets.VBox):
    """It draws into HTML widgets, because nbval would compare every redraw of an Output widget."""

    def __init__(self, profiles: Sequence[StepProfile]) -> None:
        self._profiles = tuple(profiles)
        runs = [(name, index) for index, name in enumerate(run_names(profiles))]
        self._run = widgets.Dropdown(options=runs, **labelled("Run", "300px"))
        self._view = view_buttons("Operators", "Step time", "Memory")
        self._phase = widgets.Dropdown(options=["all", *PHASES], **labelled("Phase", "150px"))
        self._by = widgets.Dropdown(
            options=["operator", "category"], **labelled("Group by", "170px")
        )
        self._top = widgets.IntSlider(10, min=1, max=50, **labelled("Top", "190px"))
        self._filter = widgets.Text(placeholder="name or category", **labelled("Filter", "200px"))
        self._operator_controls = widgets.HBox([self._phase, self._by, self._top, self._filter])
        self._headline = widgets.HTML()
        self._body = widgets.HTML()

        choice = widgets.HBox([self._run, self._view], layout={"justify_content": "space-between"})
        super().__init__(
            [stylesheet(), choice, self._headline, self._operator_controls, self._body]
        )
        self.add_class("gdl-profile")
        for control in (*choice.children, *self._operator_controls.children):
            control.observe(self._redraw, names="value")
        self._redraw()

    def __repr__(self) -> str:
        names = ", ".join(repr(profile.label) for profile in self._profiles)
        return f"<profile explorer of {names}: run this cell to use it>"

    def _redraw(self, _change: object = None) -> None:
        run, view = self._run.value, self._view.value
        self._headline.value = step_html.headline(self._profiles, run)
        self._operator_controls.layout.display = None if view == "Operators" else "none"
        if view == "Step time":
            self._body.value = step_html.time_view(self._profiles, run)
        elif view == "Memory":
            self._body.value = step_html.memory_view(self._profiles, run)
        else:
            self._body.value = step_html.operators_view(
                self._profiles[run],
                by=self._by.value,
                phase=None if self._phase.value == "all" else self._phase.value,
                top=self._top.value,
                text=self._filter.value,
            )


def labelled(description: str, width: str) -> dict[str, object]:
    return {
        "description": description,
        "style": {"description_width": "initial"},
        "layout": {"width": width},
    }


def view_buttons(*views: str) -> widgets.ToggleButtons:
    return widgets.ToggleButtons(options=views, style={"button_width": "96px"})


def stylesheet() -> widgets.HTML:
    css = resources.files(__package__).joinpath("widget.css").read_text(encoding="utf-8")
    return widgets.HTML(f"<style>{css}</style>", layout={"display": "none"})
