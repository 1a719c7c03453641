import json
from dataclasses import replace
from pathlib import Path

import pytest

from gdl_kit.perf import StepProfile
from gdl_kit.perf._step.breakdown import breakdown, keep_top


def test_the_step_time_ignores_warm_up_and_outliers(profile):
    assert (profile.median_ms, profile.quartiles_ms) == (8, (7, 9))
    assert replace(profile, times_ms=(3.0,)).quartiles_ms == (3, 3)
    assert str(profile) == (
        "base: 8.00 ms a step (middle half 7.00 ms to 9.00 ms), peak memory 4.00 MB"
    )
    assert repr(profile) == "<StepProfile 'base': 5 timed steps>"


def test_frames(profile):
    assert profile.to_frame().iloc[0].to_dict() == {
        "calls": 5,
        "forward_ms": 2,
        "backward_ms": 3,
        "optimizer_ms": 0,
        "total_ms": 5,
        "share": 0.5,
    }
    backward = profile.to_frame("category", phase="backward")
    assert backward.share.to_dict() == {"dense": 0.3, "aggregate": 0.15}
    assert profile.to_frame("phase").total_ms.sum() == 10
    with pytest.raises(ValueError, match=r"by must be one of .* got 'op'"):
        profile.to_frame("op")
    with pytest.raises(ValueError, match=r"phase must be .* got 'fwd'"):
        profile.calls("aten::mm", "fwd")


def test_the_rows_below_the_top_are_summed_up(profile):
    rows = keep_top(breakdown(profile.operators, by="operator"), 2)
    assert [(row.name, row.total_ms, row.calls) for row in rows] == [
        ("aten::mm", 5, 5),
        ("aten::index_select", 2.5, 2),
        ("2 others", 2.5, 6),
    ]


def test_save_and_load(profile, tmp_path):
    profile = replace(profile, label="größer 图 \udce9")
    profile.save(str(tmp_path / "p.json"))
    assert StepProfile.load(tmp_path / "p.json") == profile
    assert [file.name for file in tmp_path.iterdir()] == ["p.json"]
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        profile.save(tmp_path / "missing" / "p.json")
    with pytest.raises(IsADirectoryError, match="give a file name"):
        profile.save(tmp_path)


def test_a_failed_save_keeps_the_earlier_file(profile, tmp_path, monkeypatch):
    def fill_the_disk(path, text, encoding):
        path.write_bytes(b"{")
        raise OSError("No space left on device")

    profile.save(tmp_path / "p.json")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        replace(profile, label="new").save(tmp_path / "p.json")
    assert [StepProfile.load(file) for file in tmp_path.iterdir()] == [profile]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_whole(sample, tmp_path, encoding):
    (tmp_path / "p.json").write_text(sample.read_text(), encoding=encoding, newline="\r\n")
    loaded = StepProfile.load(tmp_path / "p.json")
    assert (loaded.label, loaded.calls("aten::mm", "backward")) == ("tiny", 1)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == sample.read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "trace"}, "not a saved step profile"),
        ({"version": 2}, "version 2.*upgrade gdl-kit"),
        ({"version": "1"}, "'version' cannot be '1'.*integer"),
        ({"times_ms": []}, "'times_ms' cannot be .*at least 1 item"),
        ({"times_ms": [float("nan")]}, r"'times_ms\[0\]' cannot be nan"),
        ({"peak_bytes": "4 MB"}, "'peak_bytes' cannot be '4 MB'.*number"),
        ({"peak_bytes": "4"}, "'peak_bytes' cannot be '4'.*number"),
        ({"peak_bytes": True}, "'peak_bytes' cannot be True.*number"),
        ({"operators": [{"phase": "forward"}]}, r"'operators\[0\]\.category' is missing"),
    ],
)
def test_a_wrong_field_is_named(sample, tmp_path, change, message):
    (tmp_path / "p.json").write_text(json.dumps(json.loads(sample.read_text()) | change))
    with pytest.raises(ValueError, match=rf"p\.json.*{message}"):
        StepProfile.load(tmp_path / "p.json")


@pytest.mark.parametrize("content", [b"", b'{"format": "gdl', b"\x89PNG\r\n\xff", b"[1]"])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "p.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"p\.json is not (valid JSON|a saved step profile)"):
        StepProfile.load(tmp_path / "p.json")
