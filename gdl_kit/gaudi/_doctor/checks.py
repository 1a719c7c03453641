"""Judges a survey: one check for each thing that can be wrong, with its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gdl_kit._internal.bridge import HOW_TO_CHOOSE
from gdl_kit.gaudi._doctor import support
from gdl_kit.gaudi._doctor.support import Span, dotted, minor, spanned
from gdl_kit.gaudi._doctor.survey import EXTENSIONS, Survey
from gdl_kit.gaudi._releases import RELEASES
from gdl_kit.gaudi.pitfalls import PITFALLS, match_error

_CONTAINER = (
    "Start again from Intel's Gaudi container, and install nothing that replaces its torch."
)
_SELF_TEST = "It may well work: `gdl-kit doctor --self-test` tries it."
_STOCK_TORCH_FROM = (1, 24)  # some of Intel's own images carry stock torch since then

Status = Literal["ok", "unknown", "skipped", "warning", "problem"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    remedy: str = ""


def judge(survey: Survey) -> list[Check]:
    torch_remedy = _CONTAINER if survey.value("bridge files") else _reinstall("torch")
    return [
        _in_span("Python", survey.python, support.KIT_PYTHON, "Install a newer Python."),
        _library(survey, "torch", "torch", support.KIT_TORCH, torch_remedy),
        _library(survey, "PyG", "torch_geometric", support.KIT_PYG, _pyg_remedy(survey)),
        _bridge(survey),
        *_release(survey),
        _mode(survey),
        _card(survey),
        _device(survey),
        _compiler(survey),
        *_extensions(survey),
    ]


def _reinstall(package: str) -> str:
    return f"Run `pip install --upgrade {package}`; if it is there but damaged, uninstall it first."


def _pyg_remedy(survey: Survey) -> str:
    broken = any(survey.probes[name].error for name in EXTENSIONS if name in survey.probes)
    if broken and survey.probes["torch_geometric"].error:
        return "PyG imports the extensions: mend those below, then run this again."
    return _reinstall("torch_geometric")


def _in_span(name: str, version: str, span: Span, remedy: str) -> Check:
    number = minor(version)
    if number is not None and number < span[0]:
        return Check(
            name, "problem", f"{version}; the kit needs {dotted(span[0])} or later", remedy
        )
    if number is None or number > span[1]:
        return Check(name, "unknown", f"{version}; the kit knows {spanned(span)}", _SELF_TEST)
    return Check(name, "ok", version)


def _library(survey: Survey, name: str, module: str, span: Span, remedy: str) -> Check:
    probe = survey.probes.get(module)
    if probe is None:
        return Check(name, "skipped", "needs a working torch")
    if probe.error:
        return Check(name, "problem", f"does not import: {probe.error}", remedy)
    if probe.value is None:
        return Check(name, "problem", "not installed", remedy)
    return _in_span(name, probe.value, span, remedy)


def _bridge(survey: Survey) -> Check:
    files = survey.probes["bridge files"]
    if files.error:
        return Check("bridge", "problem", f"cannot be looked up: {files.error}", _CONTAINER)
    if files.value is None and survey.has_hl_smi:
        detail = "not installed, though Gaudi's hl-smi is"
        return Check("bridge", "warning", detail, "To use a card, work in Intel's Gaudi container.")
    if files.value is None:
        return Check("bridge", "ok", "not installed; only a machine with a Gaudi card needs it")
    label = f"habana-torch-plugin {files.value['version'] or 'of unknown version'}"
    torch, built_for = survey.value("torch"), minor(files.value["built_for"])
    if "bridge" not in survey.probes:
        return Check("bridge", "skipped", f"{label}; loading it needs a working torch")
    if built_for and built_for != minor(torch):
        detail = f"{label} is built for torch {dotted(built_for)}, and torch is {torch}"
        return Check("bridge", "problem", detail, _CONTAINER)
    if error := survey.probes["bridge"].error:
        return Check("bridge", "problem", f"{label} does not load: {error}", _CONTAINER)
    is_intels = any(mark in torch.partition("+")[2] for mark in ("git", "hpu"))
    if not is_intels and (minor(files.value["version"]) or (0, 0)) < _STOCK_TORCH_FROM:
        detail = f"{label} loads, but torch {torch} looks like a stock build"
        return Check("bridge", "warning", detail, "Intel supports that only as a preview.")
    return Check("bridge", "ok", f"{label} loads")


def _release(survey: Survey) -> Iterator[Check]:
    if files := survey.value("bridge files"):
        yield _against_matrix(survey, files["version"], minor(files["built_for"]))


def _against_matrix(survey: Survey, version: str | None, built_for: support.Minor | None) -> Check:
    name, number = "release", minor(version)
    if version is None or number is None:
        return Check(name, "unknown", "the bridge does not say which it is", _SELF_TEST)
    oldest, *_, newest = RELEASES
    if number < (minor(oldest) or number):
        detail = f"Gaudi {dotted(number)}; the kit needs {oldest} or later"
        return Check(name, "problem", detail, "Upgrade the driver and the container together.")
    if (release := RELEASES.get(dotted(number))) is None:
        detail = f"Gaudi {dotted(number)} is newer than our support matrix, up to {newest}"
        return Check(name, "unknown", detail, _SELF_TEST)
    known = next((start for start in release.torch if f"{version}.".startswith(f"{start}.")), None)
    if known is None:
        detail = f"Gaudi {version} is newer than our support matrix, up to {max(release.torch)}"
        return Check(name, "unknown", detail, _SELF_TEST)
    torch, python = minor(survey.value("torch")), minor(survey.python)
    pairing = f"Gaudi {known} goes with torch {release.torch[known]}"
    if torch not in (None, minor(release.torch[known])):
        # If the installed bridge was built for this torch, it may be our table that is wrong.
        status: Status = "warning" if built_for == torch else "problem"
        return Check(name, status, f"{pairing}, not {survey.value('torch')}", _CONTAINER)
    if release.python is None:
        return Check(name, "ok", pairing)
    pythons = " to ".join(release.python)
    lowest, highest = (minor(end) or (0, 0) for end in release.python)
    if python and not lowest <= python <= highest:
        detail = f"Gaudi {known} supports Python {pythons}, not {survey.python}"
        return Check(name, "problem", detail, "Use the Python of Intel's Gaudi container.")
    return Check(name, "ok", f"{pairing} and Python {pythons}")


def _mode(survey: Survey) -> Check:
    files = survey.value("bridge files")
    if survey.lazy_mode == "0":
        return Check("mode", "ok", "eager (PT_HPU_LAZY_MODE=0)")
    if survey.lazy_mode is not None:
        return Check(
            "mode",
            "problem" if files else "warning",
            f"PT_HPU_LAZY_MODE={survey.lazy_mode} selects lazy mode; the kit and its dry run need "
            "eager mode",
            "Run `export PT_HPU_LAZY_MODE=0`, then restart Python (in a notebook: the kernel).",
        )
    detail = "unset; gdl_kit.setup() selects eager mode"
    if files:
        release = RELEASES.get(dotted(minor(files["version"]) or (0, 0)))
        default = release.default_mode if release else None
        detail += (
            f" if called before `import torch`. This release's default: {default or 'unknown'}"
        )
    return Check("mode", "ok", detail)


def _card(survey: Survey) -> Check:
    probe = survey.probes.get("card")
    if probe is None:
        reason = "needs a working bridge" if survey.value("bridge files") else "no Gaudi software"
        return Check("card", "skipped", reason)
    if probe.value:
        return Check("card", "ok", f"{probe.value['name']}, free; {probe.value['count']} visible")
    if probe.error is None or "No devices found" in probe.error:
        remedy = (
            "Check that `hl-smi` lists a card. If not, install the driver, and start the container "
            "with --runtime=habana and -e HABANA_VISIBLE_DEVICES=all."
        )
        return Check("card", "problem", "the bridge sees no card", remedy)
    pitfall = match_error(probe.error)
    if pitfall is PITFALLS["card-busy"]:
        remedy = f"{pitfall.fix} To use another card, {HOW_TO_CHOOSE}."
        return Check("card", "problem", f"probably held by another process: {probe.error}", remedy)
    remedy = "Check with `hl-smi` that the card is well, and the driver is of the bridge's release."
    if pitfall is not None:
        remedy = pitfall.fix
    return Check("card", "problem", f"does not work: {probe.error}", remedy)


def _device(survey: Survey) -> Check:
    probe = survey.probes.get("device")
    if probe is None:
        return Check("device", "skipped", "needs the problems above solved")
    if probe.error:
        return Check("device", "problem", probe.error, "Correct GDL_DEVICE, or unset it.")
    return Check("device", "ok", f"gdl_kit.setup() chooses {probe.value}")


def _compiler(survey: Survey) -> Check:
    name, probe = "C++ compiler", survey.probes.get("compiler")
    if survey.value("bridge files"):
        return Check(name, "skipped", "only the emulated device needs one")
    if probe is None:
        return Check(name, "skipped", "needs a working torch")
    if probe.error:
        detail = probe.error.removeprefix("DeviceError: ")
        return Check(name, "warning", detail, "Install one or set CXX. Only the dry run needs it.")
    if (minor(survey.value("torch")) or support.EMULATOR_TORCH) < support.EMULATOR_TORCH:
        detail = f"{probe.value}, but the dry run needs torch {dotted(support.EMULATOR_TORCH)}"
        return Check(name, "warning", detail, "Upgrade torch where you want to do dry runs.")
    return Check(name, "ok", probe.value)


def _extensions(survey: Survey) -> Iterator[Check]:
    probes = [survey.probes[name] for name in EXTENSIONS if name in survey.probes]
    installed = [probe for probe in probes if probe.value or probe.error]
    if not probes:
        yield Check("extensions", "skipped", "need a working torch")
    elif not installed:
        yield Check("extensions", "ok", "none installed; gdl_kit.setup() stands in for them")
    for probe in installed:
        if probe.error is None:
            yield Check(probe.step, "ok", f"{probe.value} loads")
            continue
        remedy = (
            f"Run `pip uninstall {probe.step}`: after `gdl_kit.setup()` or "
            "`gdl_kit.compat.install()` the kit stands in for it. To keep it, install it "
            f"again with its dependencies, built from source against torch {survey.value('torch')}"
            " (pip's --no-build-isolation and --no-cache-dir)."
        )
        yield Check(probe.step, "problem", f"installed, but does not load: {probe.error}", remedy)
