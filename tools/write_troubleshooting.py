"""Writes docs/troubleshooting.md from the pitfall catalogue. `--check` only compares."""

import argparse
import sys
from pathlib import Path

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi.pitfalls import PITFALLS, SEVERITIES, Pitfall

PAGE = Path(__file__).resolve().parents[1] / "docs" / "troubleshooting.md"

INTRODUCTION = """\
<!-- Written by tools/write_troubleshooting.py from gdl_kit/gaudi/pitfalls/. Edit those. -->
# Troubleshooting on Gaudi

Search this page for a few words of your error message, or for the id of a finding from a
[dry run](dry-run.md). In a message, `...` stands for a part that varies. Python can search too:

```python
from gdl_kit.gaudi.pitfalls import match_error

pitfall = match_error("Graph compile failed. synStatus=synStatus 26")  # None if it is not known
print(pitfall.id, pitfall.fix)
```

This project has no card. Each entry says how it is known: seen by others on a card (in the
notebooks of NAVER-INTEL-Co-Lab/gaudi-geometric-learning, or in public issue trackers), inferred
from the source of Intel's PyTorch bridge, or read in Intel's documentation. All of it is about
eager mode. A finding is reported for every [release](releases.md) unless Intel's source shows that
it was mended, so a failure seen on one release may be gone in a later one."""

LABELS = {
    "F1": ("compile-dynamic-shapes", "compiled `GCNConv` on batches of changing size"),
    "F2": ("batchnorm-eval", "`BatchNorm1d` in eval mode"),
    "F3": ("compile-dynamic-shapes", "the backward pass of a compiled GIN on changing batches"),
    "F4": ("compile-diffpool", "the backward pass of compiled DiffPool"),
    "F5": ("learned-max-grad", "the backward pass of PointNet with max aggregation"),
    "F6": ("embedding-grad", "`nn.Embedding` learns slowly or not at all"),
    "F7": ("sparse", "the backward pass of `nn.Embedding(sparse=True)`"),
    "F8": ("missing-extension", "PyG's compiled extensions do not load"),
    "F9": ("lazy-only", "a library calls `wrap_in_hpu_graph`"),
    "F10": ("card-busy", "another process holds the card"),
    "F11": ("int64-gather", "`gather` of int64 data"),
    "F12": ("scatter-own-input", "`scatter` whose source is its own input"),
}

LIMITS = """\
## What the audit judges

- **With a card or the emulated device:** only operators on `hpu` count. Preparing data on the host
  is no finding.
- **With neither:** CPU tensors stand in for the card's, except inside data loaders, transforms and
  the kit's own code. `device-mismatch`, `second-card` and `never-on-hpu` need an `hpu`.
- **An error that the program catches:** a finding if an operator raised it. A missing name or
  `.cuda()` is seen only if the exception leaves the block.
- **`never-on-hpu`:** an optimizer stepped and nothing was trained on `hpu`, or a backward pass ran
  and nothing at all ran on `hpu`.
- **`recompile`:** more than 8 input sizes at one line in eager mode, or more than 4 compilations of
  one function.
- **`int32-overflow`:** read from the values. A real card may have cut them short already, so look
  for it on the emulated device.
- **Compiled models:** they really compile. Where the back end fuses operators (a real card, or
  torch's default), only batch norm, embeddings and changing sizes are checked among those fused.
- **An operator that a release has no kernel for:** if PyTorch builds it from other operators, those
  are judged; otherwise it is a `cpu-fallback`. The few that fit neither case are listed as unknown.
- **Threads and processes:** `audit()` watches the threads that start inside its block. A dry run
  watches the program's processes too.\
"""


def page() -> str:
    contents = ["| Id | Severity | Problem |", "|---|---|---|"]
    contents += [f"| {link(one.id)} | {one.severity} | {one.title} |" for one in PITFALLS.values()]
    parts = [INTRODUCTION, "\n".join(contents)]
    for severity, meaning in SEVERITIES.items():
        parts.append(f"## {severity.capitalize()}: {meaning}")
        parts += [
            entry(one) for one in PITFALLS.values() if one.finding and one.severity == severity
        ]
    parts += [
        "## Errors that an audit cannot foresee",
        "When one of these ends an audited block, the report explains it in a note.",
        *(entry(one) for one in PITFALLS.values() if not one.finding),
        "## The labels F1 to F12",
        "This project numbers twelve known failures. [The self-test](doctor.md) tries all but F8 "
        "to F10.",
    ]
    labels = ["| Label | Failure | Entry |", "|---|---|---|"]
    labels += [f"| {label} | {what} | {link(id)} |" for label, (id, what) in LABELS.items()]
    return "\n\n".join([*parts, "\n".join(labels), LIMITS]) + "\n"


def link(id: str) -> str:
    return f"[`{PITFALLS[id].id}`](#{id})"


def entry(pitfall: Pitfall) -> str:
    parts = [f"### {pitfall.id}", f"**{pitfall.title}.** {pitfall.cause}"]
    # A message's fragments are there for matching; the whole of it is enough to search for.
    whole = [
        error
        for error in pitfall.errors
        if not any(error != other and error in other for other in pitfall.errors)
    ]
    if whole:
        parts.append("\n".join(["```text", *whole, "```"]))
    evidence = f"Evidence: {pitfall.evidence}."
    if (releases := _releases.with_pitfall(pitfall.id)) != _releases.EVERY:
        evidence += f" It is reported {_releases.in_words(releases)}."
    parts += [f"**Fix.** {pitfall.fix}", f"*{evidence}*"]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page():
        sys.exit(f"{PAGE.name} is out of date: run python tools/write_troubleshooting.py")


if __name__ == "__main__":
    main()
