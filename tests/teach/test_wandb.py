"""The reader, on files that the real W&B writes offline."""

import os
import subprocess
import sys

import pytest

from gdl_kit.teach import read_wandb_runs

PROGRAM = """
import contextlib
import wandb

with wandb.init(config={"lr": 0.5}, job_type="long") as run:
    run.config["note"] = "é" * 40_000  # a record that spans several blocks
    for step in range(1500):
        run.log({"loss": step / 2})
    run.summary["best"] = 0.25
with contextlib.suppress(ZeroDivisionError), wandb.init(job_type="failed") as run:
    run.log({"loss": float("inf"), "val": {"f1": 1}})
    1 / 0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "DISABLE_GIT": "true"}
    settings |= {f"X_DISABLE_{probe}": "true" for probe in ("STATS", "META", "MACHINE_INFO")}
    settings |= dict.fromkeys(("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"), str(folder))
    env = os.environ | {f"WANDB_{name}": value for name, value in settings.items()}
    subprocess.run([sys.executable, "-c", PROGRAM], env=env, cwd=folder, check=True, timeout=120)
    return folder


@pytest.fixture
def long_file(folder):
    return max((path.read_bytes() for path in folder.rglob("run-*.wandb")), key=len)


def test_it_reads_back_what_was_logged(folder):
    long, failed = read_wandb_runs(folder)
    assert (long.job_type, long.finished) == ("long", True)
    assert long.config == {"lr": 0.5, "note": "é" * 40_000}
    assert [(row["_step"], row["loss"]) for row in long.history] == [
        (step, step / 2) for step in range(1500)
    ]
    assert (long.summary["loss"], long.summary["best"]) == (749.5, 0.25)
    assert (failed.job_type, failed.finished) == ("failed", False)
    assert (failed.summary["loss"], failed.summary["val.f1"]) == (float("inf"), 1)


def test_a_killed_run_gives_the_rows_that_reached_the_disk(long_file, tmp_path):
    (tmp_path / "run-a.wandb").write_bytes(long_file[:-20_000])
    (run,) = read_wandb_runs(tmp_path)
    assert not run.finished
    assert 0 < len(run.history) < 1500


def test_bad_input_is_named(long_file, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing is not a folder"):
        read_wandb_runs(tmp_path / "missing")
    path = tmp_path / "run-a.wandb"
    path.write_bytes(b"something else")
    with pytest.raises(ValueError, match=r"run-a\.wandb is not a W&B run"):
        read_wandb_runs(tmp_path)
    path.write_bytes(long_file[:15] + bytes([long_file[15] ^ 1]) + long_file[16:])
    with pytest.raises(ValueError, match=r"run-a\.wandb is damaged"):
        read_wandb_runs(tmp_path)
