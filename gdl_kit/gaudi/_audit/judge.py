"""Turns what was observed into findings: decides who is to blame, and keeps count over time."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from gdl_kit.device import is_emulated
from gdl_kit.gaudi import _releases
from gdl_kit.gaudi._adapt import reroutes
from gdl_kit.gaudi._audit import advice
from gdl_kit.gaudi._audit.finding import Place
from gdl_kit.gaudi._audit.locator import Locator, Site, is_in_server, users_variables
from gdl_kit.gaudi._audit.report import Report
from gdl_kit.gaudi._audit.rules import (
    COPY_TO_HOST,
    EVALUATION_UNSEEN,
    UNKNOWN,
    VALUE_READ,
    Verdict,
)
from gdl_kit.gaudi._audit.sources import Owner
from gdl_kit.gaudi.pitfalls import PITFALLS

_EAGER_SIZES = 8  # a few buckets each for nodes and edges
_COMPILATIONS = 4
_MOST_REMEMBERED = 1024
_KIT_MODEL_CODE = frozenset({Owner.KIT, Owner.KIT_REDUCTION, Owner.KIT_TRIP})

STAND_IN = (
    "This process has no hpu, so CPU tensors stood in for the card's. Call "
    "`gdl_kit.gaudi.emulate()` first to tell host work from the card's and to find device errors."
)


@dataclass
class _Sizes:
    seen: set[int] = field(default_factory=set)
    changes: int = 0
    last_step: int = -1


class Judge:
    def __init__(self, report: Report, release: str | None) -> None:
        self.report = report
        self.is_open = False
        self.locator = Locator()  # for the hooks; each thread's watcher has its own
        self._chosen_release = release
        self._judged = _releases.EVERY
        self._has_card = False
        self._hpu_module: Any = None
        self._backward_passes = 0
        self._stepped_on_host = False
        self._trained_on_card = False
        self._blamed_backward = False
        self._makes_dense_batches = False
        self._sizes: dict[Hashable, _Sizes] = {}
        self._changing: Hashable = None  # the operator at which changing sizes are reported
        self._changing_ran = 0  # the last backward pass after which it ran
        self._compilations: dict[Hashable, int] = {}
        self._first_shapes: dict[Hashable, Hashable] = {}
        self._choose_releases()
        if not self.has_card():
            report._note(STAND_IN)

    def has_card(self) -> bool:
        """Whether there is an `hpu` by now; the program may load the bridge inside the block."""
        hpu = torch.__dict__.get("hpu")
        if hpu is not self._hpu_module:
            self._hpu_module = hpu
            self._has_card = hpu is not None and hpu.is_available()
            if self._has_card and STAND_IN in self.report.notes and not self.report.findings:
                self.report.notes.remove(STAND_IN)
            self._choose_releases()
        return self._has_card

    def _choose_releases(self) -> None:
        release = self._chosen_release
        if release is None and self._has_card and not is_emulated("hpu"):
            version = _releases.installed_version()
            try:
                release = _releases.name_of(version or "")
            except ValueError:
                self.report._note(
                    f"gdl-kit does not know the installed Gaudi release ({version or 'unnamed'}), "
                    "so this report lists what holds in any release that it knows."
                )
        self._judged = _releases.EVERY if release is None else frozenset({release})
        self.report.releases = _releases.ordered(self._judged)
        if release is not None and (source := _releases.RELEASES[release].operators_of) != release:
            self.report._note(
                f"The operator list of release {release} was not available to us, so that of "
                f"{source} stands in for it. Some of these fallbacks may be gone."
            )

    def is_card(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether tensors that are not all on the host are on `hpu`, and not on a GPU."""
        return self.has_card() or any(tensor.device.type == "hpu" for tensor in tensors)

    def ran_on_card(self) -> None:
        self.report.hpu_ops += 1
        if self._blamed_backward:
            self._blamed_backward = False
            self.report._retract("never-on-hpu")

    def found(self, verdict: Verdict, site: Site) -> None:
        releases = verdict.releases
        if verdict.id == "batchnorm-eval" and Owner.GRAPH_CODE in site.through:
            releases = _releases.EVERY  # the bridge dropped the suspect step in eager mode only
        elif releases is None:
            releases = _releases.with_pitfall(verdict.id)
        if not releases & self._judged or self._excused(verdict, site.through):
            return
        if verdict.id == UNKNOWN:
            self.report.unknown_operators[verdict.message] += 1
            return
        if any(call.function == "to_dense_batch" for call in site.calls):
            self._makes_dense_batches = True
        if verdict is COPY_TO_HOST and site.through & _KIT_MODEL_CODE:
            verdict, site = _trip_to_host(site)
        message = verdict.message
        if site.backward and verdict.id == "cpu-fallback":
            message += " in the backward pass"
        place = Place(verdict.id, message, site.location, site.module, site.library)
        if verdict is EVALUATION_UNSEEN:
            # The kit's batch norm evaluates by arithmetic, and so does adapt()'s.
            if Owner.KIT not in site.through and not reroutes.is_cured(verdict.id):
                self.report._foresee(place, releases)
            return
        saving = Owner.SAVING in site.through
        self.report._add(place, releases, lambda: advice.fix_for(verdict, site), saving)

    def _excused(self, verdict: Verdict, through: frozenset[Owner]) -> bool:
        if Owner.PRINTING in through:
            return True  # reported once, not for each step of formatting
        if Owner.KIT_TOOL in through:
            is_mild = verdict.id == UNKNOWN or PITFALLS[verdict.id].severity == "slow"
            return not self._has_card or is_mild
        if self._has_card:
            return False
        # A loader's batches and Adam's step counters would be CPU tensors beside a card too.
        if Owner.LOADER in through or (Owner.OPTIMIZER in through and verdict.id == "host-sync"):
            return True
        # Given CPU tensors, the kit may take a route that it never takes on a card.
        if Owner.KIT_TRIP in through:
            return True
        if Owner.KIT_REDUCTION in through:
            return verdict is not VALUE_READ
        return Owner.KIT in through and verdict is not COPY_TO_HOST

    def failed(self, error: Exception, site: Site) -> None:
        self.report._record_error(error, site.location)

    def in_backward(self, on_card: bool, new_pass: bool) -> None:
        if new_pass:
            self._backward_passes += 1
        if on_card:
            self._trains_on_card()
        elif new_pass and self.has_card() and not (self.report.hpu_ops or self._stepped_on_host):
            self._blamed_backward = True
            self._never_on_card("a backward pass ran, with nothing on hpu")

    def stepped(self, optimizer: torch.optim.Optimizer) -> None:
        self.report.steps += 1
        if self._trained_on_card or not self.has_card():
            return
        groups = optimizer.param_groups
        if any(weight.device.type == "hpu" for group in groups for weight in group["params"]):
            self._trains_on_card()
            return
        if self._blamed_backward:  # one finding is enough
            self._blamed_backward = False
            self.report._retract("never-on-hpu")
        self._stepped_on_host = True
        self._never_on_card("the optimizer's parameters are all on the host")

    def _never_on_card(self, message: str) -> None:
        self.report._add(Place("never-on-hpu", message, self.locator.caller().location))

    def _trains_on_card(self) -> None:
        if not self._trained_on_card:
            self._trained_on_card = True
            self.report._retract("never-on-hpu")  # the CPU run was only for comparison

    def saw_shape(self, operator: str, shape: Sequence[int], site: Site) -> None:
        if Owner.GRAPH_CODE in site.through:
            return
        key = (site.location, operator, *shape[1:])
        if key == self._changing:
            self._changing_ran = self._backward_passes
        sizes = self._sizes.get(key)
        if sizes is None:
            if len(self._sizes) >= _MOST_REMEMBERED:
                self._sizes.pop(next(iter(self._sizes)), None)
            sizes = self._sizes[key] = _Sizes()
        if shape[0] in sizes.seen:
            return
        if len(sizes.seen) < _MOST_REMEMBERED:
            sizes.seen.add(shape[0])
        # The many node types of one heterogeneous graph are not a changing batch.
        if sizes.last_step != self._backward_passes or not torch.is_grad_enabled():
            sizes.last_step = self._backward_passes
            sizes.changes += 1
            if sizes.changes > _EAGER_SIZES and self._is_first_to_change(key, site):
                self._recompiles(f"more than {_EAGER_SIZES} input sizes in eager mode", site)

    def _is_first_to_change(self, key: Hashable, site: Site) -> bool:
        """Later operators inherit a changing size, so a training loop gets one finding for it."""
        if self._excused(Verdict("recompile", ""), site.through):
            return False
        if self._changing is None or self._changing_ran < self._backward_passes - 1:
            self._changing, self._changing_ran = key, self._backward_passes
        return self._changing == key

    def compiled(self, function: Hashable) -> None:
        site = self.locator.caller()
        key = (function, site.location)
        self._compilations[key] = self._compilations.get(key, 0) + 1
        if self._compilations[key] > _COMPILATIONS:
            self._recompiles(f"compiled more than {_COMPILATIONS} times", site, compiled=True)

    def _recompiles(self, message: str, site: Site, compiled: bool = False) -> None:
        def fix() -> str:
            if is_in_server():
                return advice.FOR_CHANGING_SERVED_SIZES
            if "dgl" in sys.modules and (Owner.DGL in site.through or _holds_dgl_graph()):
                return advice.FOR_CHANGING_DGL_GRAPHS
            return advice.fix_for_changing_sizes(_padded(), self._makes_dense_batches, compiled)

        module = "" if compiled else site.module  # a graph break compiles a model in pieces
        self.report._add(Place("recompile", message, site.location, module), fix=fix)

    def shapes_changed(self, function: Hashable, shapes: Hashable) -> bool:
        """Whether a compiled function now has other inputs than at its first call."""
        return self._first_shapes.setdefault(function, shapes) != shapes


def _trip_to_host(site: Site) -> tuple[Verdict, Site]:
    """Names the function that was called, and leaves out the kit's own lines."""
    inside = [call for call in site.calls if call.owner in _KIT_MODEL_CODE]
    callers = tuple(call for call in site.calls if call.owner not in _KIT_MODEL_CODE)
    public = [call.function for call in inside if call.function[0].isalpha()]
    is_stand_in = bool(inside) and "compat" in Path(inside[-1].filename).parts
    name = callers[0].function if is_stand_in and callers else (public or ["gdl_kit"])[-1]
    return Verdict("host-sync", f"{name} works on the host", "trip"), site._replace(calls=callers)


def _holds_dgl_graph() -> bool:
    """Whether the running code of the user's holds a graph of DGL's, or a list of its blocks."""
    values = [one[0] if type(one) is list and one else one for one in users_variables()]
    return any(type(value).__module__ == "dgl.heterograph" for value in values)


def _padded() -> list[Any]:
    """The PaddedLoaders that the running code of the user's holds."""
    loader = getattr(sys.modules.get("gdl_kit.nn"), "PaddedLoader", None)
    return [value for value in users_variables() if type(value) is loader]
