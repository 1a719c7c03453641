"""The real command on real programs. A run takes seconds, so each test checks several things."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

pytestmark = pytest.mark.usefixtures("no_real_bridge")

COMMAND = [sys.executable, "-m", "gdl_kit.cli", "dry-run"]
RISK = "import os, sys, time, torch\ntorch.ones(2, dtype=torch.float64).to('hpu')\n"
STRAY = """\
import subprocess
stray = subprocess.Popen(["sleep", "100"], start_new_session=True)
with open("pids", "w") as file: print(os.getpid(), stray.pid, file=file)
"""
TRAINING = """\
import torch
model = torch.nn.Linear(2, 1).to("hpu")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
while True:
    try:
        model(torch.ones(2, device="hpu")).sum().backward()
        optimizer.step()
    {handler}:
        print("swallowed")
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    Path("code").mkdir()


def dry_run(program, *options, **environment):
    """`program` is a script's text, or a notebook's cells after one of Markdown."""
    if isinstance(program, str):
        path = Path("code/train.py")
        path.write_text(dedent(program))
    else:
        path = Path("code/book.ipynb")
        cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in program]
        nbformat.write(new_notebook(cells=[new_markdown_cell("# Title"), *cells]), path)
    before = path.read_bytes()
    done = subprocess.run(
        [*COMMAND, path, "--json", "report.json", *options],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert path.read_bytes() == before
    report = json.loads(Path("report.json").read_text()) if done.returncode != 2 else {}
    found = {(finding["id"], finding["location"]) for finding in report.get("findings", [])}
    return SimpleNamespace(
        status=done.returncode, out=done.stdout, err=done.stderr, found=found, **report
    )


def assert_nothing_is_left():
    for pid in Path("pids").read_text().split():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
            assert process.status() == psutil.STATUS_ZOMBIE


def test_a_script_runs_as_under_python_and_on_hpu_whatever_the_environment():
    Path("code/neighbour.py").write_text("")
    script = """\
        import atexit, os, sys, torch, gdl_kit, neighbour
        on_card = torch.ones(2, device="hpu")

        class Squares(torch.utils.data.Dataset):
            def __len__(self): return 3
            def __getitem__(self, i): return i * i

        if __name__ == "__main__":
            assert gdl_kit.setup().type == "hpu"
            assert sys.argv == ["code/train.py", "--strict", "two words"]
            assert __file__ == os.path.abspath("code/train.py")
            assert sys.path[0] == os.path.realpath("code") and "" not in sys.path
            for method in ("fork", "spawn"):
                loader = torch.utils.data.DataLoader(
                    Squares(), 3, num_workers=1, multiprocessing_context=method)
                assert [batch.tolist() for batch in loader] == [[0, 1, 4]]
            import matplotlib
            matplotlib.use("TkAgg")
            import matplotlib.pyplot as plt
            plt.plot([1, 2]); plt.ginput(timeout=0); plt.show()
            torch.ones(2, dtype=torch.float64).to("hpu")
            atexit.register(print, "at exit")
            sys.exit(0)
    """
    run = dry_run(script, "--", "--strict", "two words", GDL_DEVICE="cpu", PT_HPU_LAZY_MODE="1")
    assert (run.status, run.version, run.ran, run.traceback) == (0, 1, True, None)
    assert run.found == {("float64", "code/train.py:21")}
    assert "ignoring GDL_DEVICE=cpu" in run.err
    assert run.out.index("at exit") < run.out.index("float64")


def test_strict_fails_on_a_risk():
    run = dry_run(RISK + STRAY, "--strict", "--")
    assert (run.status, run.ran) == (1, True)
    assert_nothing_is_left()


def test_an_exception_is_reported_with_the_users_frames_only():
    run = dry_run(RISK + "torch.eye(2, device='hpu').to_sparse()")
    assert (run.status, run.ran, run.ending) == (1, False, "exception")
    assert run.found == {("float64", "code/train.py:2"), ("sparse", "code/train.py:3")}
    assert run.traceback.count('  File "') == 1
    assert "to_sparse()" in run.traceback and run.traceback in run.out


def test_selecting_lazy_mode_is_an_error(monkeypatch):
    monkeypatch.delenv("PT_HPU_LAZY_MODE")
    run = dry_run("import os\nos.environ.setdefault('PT_HPU_LAZY_MODE', '1')\n" + RISK)
    assert (run.status, run.ran) == (1, True)
    assert ("lazy-only", "code/train.py:2") in run.found


@pytest.mark.parametrize(
    ("last_line", "ending", "said"),
    [
        ("sys.exit(3)", "exit", "status 3"),
        ("os._exit(4)", "exit", "status 4"),
        ("os.kill(os.getpid(), 9)", "signal", "SIGKILL"),
        (
            "import resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); os.abort()",
            "signal",
            "line 3",
        ),
        ("input()", "exception", "nothing to read"),
    ],
)
def test_findings_survive_any_end(last_line, ending, said):
    run = dry_run(RISK + last_line)
    assert (run.status, run.ran, run.ending) == (1, False, ending)
    assert run.found == {("float64", "code/train.py:2")}
    assert said in run.out


def test_the_time_limit_ends_a_program_that_ignores_interrupts():
    deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(100)"
    run = dry_run(RISK + STRAY + deaf, "--timeout", "3")
    assert (run.status, run.ran, run.ending) == (1, False, "timeout")
    assert run.found and "time.sleep(100)" in run.traceback
    assert_nothing_is_left()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_stops_the_program(how, tmp_path):
    Path("train.py").write_text(RISK + STRAY + "print('ready')\ntime.sleep(60)\nprint('woke up')")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "train.py"], stdout=subprocess.PIPE, text=True, env=environment
    ) as command:
        assert command.stdout.readline() == "ready\n"
        command.send_signal(how)
        out = command.stdout.read()
    assert "woke up" not in out
    assert_nothing_is_left()
    if how == signal.SIGINT:
        assert command.returncode == 1
        assert "float64" in out and "was interrupted" in out


@pytest.mark.parametrize("handler", ["except Exception", "except"])
def test_steps_stop_the_program_through_its_handlers(handler):
    run = dry_run(TRAINING.format(handler=handler), "--steps", "3", "--strict")
    assert (run.status, run.ran, run.steps, run.hpu_steps) == (0, True, 3, 3)
    assert run.out.count("swallowed") == (handler == "except")


def test_a_notebook_keeps_its_magics_and_its_line_numbers():
    risk = "torch.ones(2, dtype=torch.float64).to('hpu')"
    run = dry_run(
        [
            "import os, torch\nassert os.path.exists('book.ipynb')",
            f"\n\n!echo one \\\n  two\nx = {risk}",
            f"%%time\npass\nx = {risk}",
            f"%%capture\nprint('hidden')\nx = {risk}",
            f"pass\n%time x = {risk}",
            "%matplotlib widget\nimport matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()",
            "import asyncio, ipywidgets\ndisplay(ipywidgets.IntSlider(7))\nawait asyncio.sleep(0)",
            new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
            "def fail():\n    raise KeyError('mine')",
            "%%capture\nfail()",
            "print('too far')",
        ]
    )
    assert run.found == {("float64", f"cell {place}") for place in ("3:5", "4:3", "5:3", "6:2")}
    assert "one two" in run.out and "IntSlider(value=7)" in run.out
    assert "hidden" not in run.out and "too far" not in run.out
    assert (run.status, run.ran) == (1, False)
    assert '"<cell 10>", line 2, in fail\n    raise KeyError' in run.traceback
    assert "IPython" not in run.traceback and "_dry_run" not in run.traceback


def test_install_lines_are_skipped_and_listed():
    # Stand-ins, so that a failure here installs nothing.
    Path("code/pip.py").write_text("open('installed', 'w')")
    for tool in ("pip", "conda", "apt-get"):
        Path(tool).write_text("#!/bin/sh\ntouch installed\n")
        Path(tool).chmod(0o755)
    run = dry_run(
        [
            "import os, subprocess, sys\n!pip install a \\\n  b",
            "%pip install c\n%conda install d",
            "if True:\n    !{sys.executable} -m pip install e && echo went on",
            "%%bash\napt-get install f\necho in bash",
            "pip install g",
            "os.system('pip install h')\nlog = !pip install i",
            "subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'j'])",
        ],
        PATH=f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}",
    )
    assert run.ran and not Path("code/installed").exists()
    assert [line["command"][-1] for line in run.skipped] == list("bcdefghij")
    assert "cell 3:2: conda install d" in run.out
    assert "\nwent on\n" in f"\n{run.out}" and "\nin bash\n" in run.out


def test_a_profile_on_the_emulated_device_says_so():
    script = """\
        import torch, gdl_kit
        from gdl_kit.perf import plot, profile_step
        x = torch.ones(9, 9, device=gdl_kit.setup())
        profile = profile_step(lambda: x @ x, repeats=2)
        assert profile.device == "emulated hpu" and profile.calls("aten::mm") == 1
        assert "not a Gaudi's" in str(profile)
        assert "not a Gaudi's" in plot(profile).axes[0].get_xlabel()
        x.double()
    """
    run = dry_run(script)
    assert (run.traceback, run.status) == (None, 0)
    assert ("float64", "code/train.py:8") in run.found  # the audit went on afterwards


def test_without_a_compiler_or_beside_a_real_bridge_it_says_why(tmp_path):
    run = dry_run("pass", CXX="no-such-compiler", GDL_CACHE=str(tmp_path))
    assert run.status == 2 and "needs a C++ compiler" in run.err
    Path("site/habana_frameworks/torch").mkdir(parents=True)
    Path("site/habana_frameworks/torch/__init__.py").touch()
    run = dry_run("pass", PYTHONPATH=str(tmp_path / "site"))
    assert run.status == 2 and "will not shadow it" in run.err


def test_a_release_is_judged_alone_and_an_unknown_one_is_refused():
    program = RISK + "x = torch.ones(2, device='hpu')\nx.index_add(0, x.long(), x)"
    (fallback,) = [one for one in dry_run(program).findings if one["id"] == "cpu-fallback"]
    assert fallback["releases"] == ["1.18", "1.19", "1.20", "1.21"]
    run = dry_run(program, "--release", "1.24.2")
    assert (run.releases, run.found) == (["1.24"], {("float64", "code/train.py:2")})
    run = dry_run(program, "--release", "1.2")
    assert run.status == 2 and "knows the Gaudi releases" in run.err


def test_threads_and_every_kind_of_child_process_are_audited():
    script = """\
        import _thread, multiprocessing, subprocess, sys, threading, time, torch
        def wide(): return torch.ones(2, device="hpu").double()
        def in_thread(): time.sleep(1); torch.ones(2, device="hpu").double()
        def in_fork(): torch.ones(2, device="hpu").double()
        def in_spawn(rank): torch.ones(2, device="hpu").double()
        if __name__ == "__main__":
            wide()
            fork = multiprocessing.get_context("fork").Process(target=in_fork)
            fork.start(); fork.join()
            torch.multiprocessing.spawn(in_spawn, nprocs=2)
            subprocess.run([sys.executable, "code/other.py"], check=True)
            subprocess.run([sys.executable, "-c", "import sys; assert 'torch' not in sys.modules"],
                check=True)
            threading.Thread(target=in_thread).start()
    """
    Path("code/other.py").write_text(
        "import habana_frameworks.torch.core, torch\ntorch.ones(2, device='hpu').double()"
    )
    run = dry_run(script, "--strict")
    assert (run.status, run.ran) == (1, True), run.err
    assert {one["location"]: one["count"] for one in run.findings} == {
        "code/train.py:2": 1,
        "code/train.py:3": 1,
        "code/train.py:4": 1,
        "code/train.py:5": 2,
        "code/other.py:2": 1,
    }


def test_steps_stop_the_ranks_of_torchrun_and_their_batch_norm_is_a_risk():
    Path("code/rank.py").write_text(
        dedent("""\
        import gdl_kit
        device = gdl_kit.setup()
        import torch
        torch.distributed.init_process_group(gdl_kit.device.distributed_backend())
        model = torch.nn.BatchNorm1d(2).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        while True:
            loss = model(torch.rand(3, 2, device=device)).sum()
            loss.backward()
            torch.distributed.barrier()
            loss.item()
            optimizer.step()
        """)
    )
    script = """\
        import subprocess, sys
        subprocess.run([sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
            "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1",
            "code/rank.py"], check=True)
    """
    run = dry_run(script, "--steps", "4")
    assert (run.status, run.ending, run.steps, run.hpu_steps) == (0, "steps", 4, 4), run.err
    assert run.found == {("batchnorm-eval", "code/rank.py:8"), ("host-sync", "code/rank.py:11")}
    assert (run.findings[1]["count"], run.findings[1]["per_step"]) == (8, 1)


def test_batch_norm_warns_only_if_the_run_is_cut_short_and_the_layer_is_torchs():
    script = """\
        import gdl_kit, torch
        layers = torch.nn.BatchNorm1d(2).to("hpu"), gdl_kit.nn.BatchNorm(2).to("hpu")
        optimizer = torch.optim.SGD(layers[0].parameters(), lr=0.1)
        for _ in range(3):
            x = layers[0](torch.rand(3, 2, device="hpu"))
            layers[1](x).sum().backward()
            optimizer.step()
    """
    run = dry_run(script, "--steps", "2", "--strict")
    assert (run.status, run.found) == (1, {("batchnorm-eval", "code/train.py:5")})
    assert not dry_run(script).found


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what a process has loaded")
def test_a_process_that_escapes_is_reported_and_fails_a_strict_run():
    script = """\
        import subprocess, sys
        subprocess.run([sys.executable, "-I", "-c", "import time, torch; time.sleep(2)"])
    """
    run = dry_run(script, "--strict")
    assert (run.status, run.ran) == (1, True)
    (finding,) = run.findings
    assert finding["id"] == "unaudited" and "-I -c" in finding["message"]
