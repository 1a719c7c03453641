"""Reading, storing and showing a report."""

import json
import pickle
from pathlib import Path

import pytest
import torch

from gdl_kit.gaudi import Report, audit
from tests.gaudi.audit_tools import DEVICE, marked, places

SAMPLE = Path(__file__).with_name("samples") / "audit_report_v1.json"


def test_worst_comes_first_and_survives_json():
    x = torch.ones(2).to(DEVICE)
    with pytest.raises(RuntimeError), audit() as report:
        x.tolist()
        x.double()
        raise RuntimeError("habana active device: 1 != 0")
    assert [one.severity for one in report.findings] == ["error", "risk", "slow"]
    copy = Report.from_dict(json.loads(json.dumps(report.to_dict())))
    assert (copy.findings, copy.to_dict()) == (report.findings, report.to_dict())
    assert str(copy) == str(report) == str(pickle.loads(pickle.dumps(report)))


@pytest.mark.parametrize("name", ["audit_report_v1.json", "audit_report_v1_releases.json"])
def test_a_stored_report_opens_whole(name):
    stored = json.loads(SAMPLE.with_name(name).read_text())
    report = Report.from_dict(stored)
    assert report.to_dict() == stored
    assert all(one["location"] in str(report) for one in stored["findings"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "'hpu_ops' is missing"),
        ([], "Not an audit report"),
        ({"hpu_ops": 1, "findings": [{"id": "sparse"}]}, r"'findings\[0\].severity' is missing"),
        ({"version": 2, "hpu_ops": 1, "findings": []}, "version 2"),
    ],
)
def test_other_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        Report.from_dict(data)


def test_many_places_share_one_fix_and_users_text_stays_text():
    finding = json.loads(SAMPLE.read_text())["findings"][0]
    hostile = {"message": "<img src=x>\x1b[2J", "fix": "the `<b>` remedy"}
    findings = [{**finding, **hostile, "location": f"<i>.py:{line}"} for line in range(50)]
    report = Report.from_dict(
        {"hpu_ops": 1, "findings": findings, "unknown_operators": {"<u>": 1}, "notes": ["<s>"]}
    )
    text, page = str(report), report._repr_html_()
    assert text.count("remedy") == text.count(finding["evidence"]) == page.count("remedy") == 1
    assert "46 more places" in text and "\x1b" not in text
    assert page.count("&lt;i&gt;.py") == 50
    assert not any(tag in page for tag in ("<img", "<i>", "<u>", "<s>", "<code><b>"))


def test_a_missing_extension_is_explained_in_a_note():
    with pytest.raises(ImportError), audit() as report:
        raise ImportError("'ClusterData' requires either 'pyg-lib' or 'torch-sparse'")  # here
    assert not report.findings
    assert marked() in report.notes[-1] and "gdl_kit.compat.install()" in report.notes[-1]


def test_an_error_is_found_behind_a_wrapper_and_counted_once():
    report = Report()
    try:
        try:
            raise RuntimeError("first line\nNode reshape  failed.\nlast line")  # here
        except RuntimeError as error:
            raise ValueError("training stopped") from error
    except ValueError as error:
        report.record_error(error)
        report.record_error(error)
    report.record_error(KeyError("an ordinary mistake"))
    assert places(report, "batchnorm-eval") == {marked(): 1}
    assert [one.message for one in report.findings] == ["RuntimeError: Node reshape failed."]
