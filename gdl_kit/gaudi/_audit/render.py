"""A report as text and as HTML: a block for each id, and in it each cause with its places."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from gdl_kit.gaudi import _releases
from gdl_kit.gaudi._audit.finding import AFTER_TRAINING, SAVING, SET_UP, Finding
from gdl_kit.gaudi.pitfalls import PITFALLS, SEVERITIES

if TYPE_CHECKING:
    from gdl_kit.gaudi._audit.report import Report

_PLACES_SHOWN = 4
_UNKNOWN_SHOWN = 8
_WIDTH = 100
_COLOURS = {"error": "#b3261e", "risk": "#9a5b00", "slow": "#0b62a4"}
_CELL = "text-align:left;vertical-align:top;padding:4px 8px"
_SLOW_EVENTS = {"cpu-fallback": "fallback", "host-sync": "wait", "recompile": "new shape"}

Group = list[Finding]


def as_text(report: Report) -> str:
    blocks, apart = _blocks(report)
    lines = [_headline(report, blocks), *_scope(report)]
    for block in blocks:
        first = block[0]
        lines += ["", _wrap(f"{first.severity.upper()} {first.id}: {_title(first)}", 0)]
        lines.append(_wrap(f"Evidence: {first.evidence}.", 2))
        for cause in _causes(block):
            lines.append(_wrap(f"- {_cause_in_words(cause)}", 2))
            for same_fix in _grouped(cause, lambda one: one.fix):
                shown, hidden = same_fix[:_PLACES_SHOWN], same_fix[_PLACES_SHOWN:]
                lines += [_wrap(f"{one.location}{_details(one)}", 6) for one in shown]
                if hidden:
                    lines.append(f"      and {_plural(len(hidden), 'more place')}")
                lines.append(_wrap(f"Fix: {same_fix[0].fix}", 4))
    if remarks := _remarks(report, apart):
        lines += ["", *(_wrap(remark, 0) for remark in remarks)]
    # A file name or an error message must not be able to drive the terminal.
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines))


def as_html(report: Report) -> str:
    blocks, apart = _blocks(report)
    scope = "".join(f"<br>{html.escape(line)}" for line in _scope(report))
    parts = [f"<p><b>{html.escape(_headline(report, blocks))}</b>{scope}</p>"]
    if blocks:
        names = ("Finding", "Cause and place", "Fix")
        heads = "".join(f'<th style="{_CELL}">{name}</th>' for name in names)
        rows = "".join(map(_rows, blocks))
        parts.append(f"<table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody></table>")
    parts += [f"<p>{_with_code(remark)}</p>" for remark in _remarks(report, apart)]
    # The classes keep MathJax from typesetting a user's dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _rows(block: Group) -> str:
    first = block[0]
    badge = f"background:{_COLOURS[first.severity]};color:#fff;padding:1px 6px;border-radius:3px"
    what = (
        f'<span style="white-space:nowrap"><span style="{badge}">{first.severity}</span> '
        f"<b>{html.escape(first.id)}</b></span><br>{html.escape(_title(first))}"
        f"<br><small>{html.escape(first.evidence)}</small>"
    )
    groups = [group for cause in _causes(block) for group in _grouped(cause, lambda one: one.fix)]
    rows = [
        f'<td style="{_CELL};width:44%">{_places(group)}</td>'
        f'<td style="{_CELL};width:34%">{_with_code(group[0].fix)}</td>'
        for group in groups
    ]
    rows[0] = f'<td rowspan="{len(rows)}" style="{_CELL};width:22%">{what}</td>{rows[0]}'
    return "".join(f"<tr>{row}</tr>" for row in rows)


def _places(group: Group) -> str:
    places = [
        f"<div><code>{html.escape(one.location)}</code>{html.escape(_details(one))}</div>"
        for one in group
    ]
    shown, hidden = places[:_PLACES_SHOWN], places[_PLACES_SHOWN:]
    if hidden:
        summary = f"<summary>{_plural(len(hidden), 'more place')}</summary>"
        shown.append(f"<details>{summary}{''.join(hidden)}</details>")
    return f"<b>{html.escape(_cause_in_words(group))}</b>{''.join(shown)}"


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _grouped(findings: Group, key: Callable[[Finding], Hashable]) -> list[Group]:
    groups: dict[Hashable, Group] = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return list(groups.values())


def _blocks(report: Report) -> tuple[list[Group], Group]:
    """The findings grouped by id, and separately those that slow only set-up or saving."""
    main: Group = []
    apart: Group = []
    for finding in report.findings:
        is_apart = finding.severity == "slow" and finding.phase in (SET_UP, SAVING)
        (apart if is_apart else main).append(finding)
    return _grouped(main, lambda one: one.id), apart


def _causes(block: Group) -> list[Group]:
    """Group by cause. Slow findings come most frequent first, and others in the order met."""
    if block[0].severity == "slow":
        block = sorted(block, key=lambda one: (-(one.per_step or 0), -one.count))
    return _grouped(block, lambda one: (one.message, one.releases))


def _cause_in_words(cause: Group) -> str:
    first = cause[0]
    return (
        f"{first.message} ({_releases.in_words(first.releases)})"
        if first.releases
        else first.message
    )


def _details(finding: Finding) -> str:
    module = f" in {finding.module}" if finding.module else ""
    library = f" at {finding.library}" if finding.library else ""
    if finding.per_step is not None and finding.severity == "slow":
        how_often = f"{finding.per_step:,g} per step"
    else:
        how_often = "once" if finding.count == 1 else f"{finding.count:,} times"
        if finding.phase == AFTER_TRAINING:
            how_often += ", after training"
    return f"{module}{library}: {how_often}"


def _title(finding: Finding) -> str:
    return PITFALLS[finding.id].title if finding.id in PITFALLS else finding.id


def _headline(report: Report, blocks: list[Group]) -> str:
    errors, risks, slow = (
        sum(block[0].severity == severity for block in blocks) for severity in SEVERITIES
    )
    found = f"{_plural(errors, 'error')}, {_plural(risks, 'risk')}, {slow} slow"
    if not blocks:
        found = "nothing to fix" if report.findings else "no findings"
    return f"Gaudi audit: {found}; {_plural(report.hpu_ops, 'operator')} ran on hpu."


def _scope(report: Report) -> list[str]:
    if not report.releases:
        return []
    first, last = report.releases[0], report.releases[-1]
    releases = f"release {first}" if first == last else f"releases {first} to {last}"
    steps = f", over {_plural(report.steps, 'optimizer step')}" if report.steps else ""
    return [f"Judged for Gaudi {releases}{steps}."]


def _remarks(report: Report, apart: Group) -> list[str]:
    remarks = []
    for group in _grouped(apart, lambda one: one.phase):
        events = ", ".join(
            _plural(sum(one.count for one in same), _SLOW_EVENTS.get(same[0].id, same[0].id))
            for same in _grouped(group, lambda one: one.id)
        )
        lines = _first_few(list(dict.fromkeys(one.location for one in group)), _PLACES_SHOWN)
        remarks.append(f"In {group[0].phase}, which needs no change: {events}, at {lines}.")
    if report.unknown_operators:
        ranked = sorted(report.unknown_operators.items(), key=lambda item: (-item[1], item[0]))
        names = _first_few([f"{name} (x{count:,})" for name, count in ranked], _UNKNOWN_SHOWN)
        remarks.append(f"Unknown operators, which may run on the host: {names}.")
    return [*remarks, *(f"Note: {note}" for note in report.notes)]


def _first_few(names: list[str], limit: int) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _wrap(text: str, indent: int) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
