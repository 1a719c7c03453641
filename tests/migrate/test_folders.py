"""Whole projects: layout, links, settings files, several processes and what is printed."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from migrate import _running
from migrate.__main__ import main
from tests.migrate.test_cli import NEW, OLD, files, make
from tests.migrate.tools import save_notebook


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def warnings_by_file(*arguments):
    main([*arguments, "--report", "report.json"])
    listed = json.loads(Path("report.json").read_text())["files"]
    return {file["path"]: [(w["line"], w["message"]) for w in file["warnings"]] for file in listed}


@pytest.mark.parametrize(
    ("name", "line", "advice"),
    [
        ("run.yaml", "device: cuda:1  # the big card", 'use "hpu"'),
        ("run.yml", "  accelerator: 'gpu'", "Lightning"),
        ("run.yml", "num_gpus: 4", "one card per process"),
        ("run.yml", "device: 0", "one card per process"),
        ("run.json", '{"use_cuda": true}', "one card per process"),
        ("run.json", '{"colour": " #fff", "backend": "nccl"}', "hccl"),
        ("requirements-dev.txt", "torch_scatter>=2", "compat.install"),
        ("requirements/base.txt", "torch==2.1.0", "Intel's build"),
        ("requirements.txt", "-f https://download.pytorch.org/whl/cu118", "without CUDA"),
        ("environment.yml", "  - cudatoolkit=11.3", "without CUDA"),
        ("Dockerfile.train", "FROM nvidia/cuda:12.1.0-base", "Gaudi PyTorch image"),
        ("run.sh", "CUDA_VISIBLE_DEVICES=0 python a.py", "_MODULES=N HLS_MODULE_ID=N"),
        ("job.sbatch", "#SBATCH --gres=gpu:1", "ask for Gaudi cards"),
    ],
)
def test_trap_15_settings_are_listed_and_copied(name, line, advice):
    make({f"src/{name}": f"\n{line}\n"})
    [(number, message)] = warnings_by_file("src")[f"src/{name}"]
    assert number == 2
    assert advice in message
    assert files("src.hpu") == files("src")


def test_look_alikes_in_settings_are_not_listed():
    lines = ["fish: barracuda", "# device: cuda", "cuda: false", "gpu: -1", "ckpt: cuda_run.pt"]
    lines += ["device: cuda  # migrate: ignore", "deps: [torch_geometric==2.6, torch]"]
    make({"src/a.yaml": "\n".join(lines), "src/notes.txt": "cuda"})
    make({"src/data.json": '["cuda",' + " " * 2**20 + "1]"})
    assert warnings_by_file("src") == {}


def test_settings_from_powershell_long_lists_and_an_earlier_report():
    Path("requirements.txt").write_text("torch-sparse\n" * 50, encoding="utf-16")
    first = warnings_by_file(".", "--check")
    assert len(first["requirements.txt"]) == 21
    assert first["requirements.txt"][-1][1].startswith("and 30 more")
    assert warnings_by_file(".", "--check") == first


def test_trap_15_empty_and_private_folders_are_kept():
    make({"src/private/a.py": OLD})
    Path("src/private").chmod(0o700)
    Path("src/checkpoints").mkdir()
    assert main(["src"]) == 0
    assert Path("src.hpu/checkpoints").is_dir()
    assert Path("src.hpu/private").stat().st_mode & 0o777 == 0o700


def test_links_reach_the_same_place_from_a_distant_output():
    make({"src/a.py": OLD, "data/x.csv": "1"})
    Path("src/data").symlink_to("../data")
    Path("src/b.py").symlink_to("a.py")
    assert main(["src", "-o", "far/away"]) == 0
    assert Path("far/away/data").resolve() == Path("data").resolve()
    assert Path("far/away/b.py").read_text() == NEW


def test_nothing_is_written_through_a_link_in_the_output(capsys):
    make({"src/pkg/a.py": OLD, "src/b.py": OLD, "mine/a.py": "mine", "out/keep": ""})
    Path("out/pkg").symlink_to("../mine")
    Path("out/b.py").symlink_to("../mine/a.py")
    assert main(["src", "-o", "out"]) == 2
    assert files("mine") == {"a.py": "mine"}
    assert os.readlink("out/b.py.bak") == "../mine/a.py"
    assert "through a link" in capsys.readouterr().err


def test_the_input_is_never_run():
    make({"src/conftest.py": "open('ran', 'w')\n" + OLD})
    save_notebook(Path("src/a.ipynb"), "!touch ran", "ran = !touch ran", OLD)
    assert main(["src"]) == 0
    assert not list(Path().rglob("ran"))


def test_a_fault_in_a_rule_stops_nothing(monkeypatch, capsys):
    real = _running.migrate_file
    monkeypatch.setattr(
        _running, "migrate_file", lambda path, **o: 1 / 0 if path.stem == "a" else real(path, **o)
    )
    make({"src/a.py": OLD, "src/b.py": OLD})
    assert main(["src"]) == 2
    assert files("src.hpu") == {"a.py": OLD, "b.py": NEW}
    assert "a fault in migrate" in capsys.readouterr().err


def test_two_processes_give_the_same_tree_and_summary():
    make({f"src/{n:03}.py": OLD for n in range(100)})
    make({"src/bad.py": "def", "src/none.py": "", "src/c.yaml": "device: cuda"})
    runs = [
        subprocess.run(
            [sys.executable, "-m", "migrate", "src", "-j", jobs, "-o", f"out{jobs}"],
            capture_output=True,
            text=True,
        )
        for jobs in "12"
    ]
    assert files("out1") == files("out2")
    assert runs[0].stdout.replace("out1", "out2") == runs[1].stdout
    assert runs[1].returncode == 2
    assert "100 of 103 files" in runs[1].stderr
    assert runs[1].stdout.splitlines()[-4:] == [
        "needs-a-look: src/c.yaml",
        "failed: src/bad.py",
        "saved in out2",
        "100 done, 1 needs-a-look, 1 untouched, 1 failed",
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_whole_files_and_no_process(stop):
    make({f"src/{n:04}.py": OLD for n in range(1000)})
    command = [sys.executable, "-m", "migrate", "src", "--in-place", "-j", "2"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        run.stdout.readline()  # the pipe then fills, so the run cannot finish first
        run.send_signal(stop)
        errors = run.communicate(timeout=60)[1]  # a process left behind would hold the pipes
    assert run.returncode == (130 if stop == signal.SIGINT else -stop)
    assert b"Traceback" not in errors
    for path in Path("src").glob("*.py"):
        original = path if path.read_text() != NEW else Path(f"{path}.bak")
        assert original.read_text() == OLD


def test_suffixes_in_capitals():
    make({"src/A.PY": OLD})
    assert main(["src"]) == 0
    assert files("src.hpu") == {"A.PY": NEW}


@pytest.mark.parametrize("name", ["a b & (c)", "it's $(x)", "-n"])
def test_printed_commands_quote_odd_names(name, capsys):
    make({f"{name}.py": OLD})
    assert main([f"./{name}.py"]) == 0
    command = capsys.readouterr().out.partition("gdl-kit dry-run")[2].splitlines()[0]
    [word] = shlex.split(command)
    assert Path(word).read_text() == NEW
    assert not word.startswith("-")


def test_the_pre_commit_hook_fails_until_the_file_is_migrated():
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = hook["entry"].split()
    make({"old.py": OLD, "new.py": NEW})
    assert program == "gdl-migrate"
    assert [main([*arguments, name]) for name in ("old.py", "new.py")] == [1, 0]
    assert files() == {"old.py": OLD, "new.py": NEW}
