"""The checks, against mock installations that are broken in one way each."""

import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

from gdl_kit import compat
from gdl_kit.cli import main
from gdl_kit.gaudi._doctor.checks import judge
from gdl_kit.gaudi._doctor.steps import Outcome
from gdl_kit.gaudi._doctor.survey import EXTENSIONS, Survey, take_survey

TORCH = """
import os, types
__version__ = "2.5.1a0+git6fc067b"
cuda = types.SimpleNamespace(is_available=lambda: False)
class device:
    def __init__(self, kind): self.type = str(kind)
    def __str__(self): return self.type
class ones:
    def __init__(self, count): self.count = count
    def to(self, kind):
        if "MOCK_CARD_ERROR" in os.environ: raise RuntimeError(os.environ["MOCK_CARD_ERROR"])
        return self
    def sum(self): return self
    def item(self): return self.count
"""
BRIDGE = """
import os, types, torch
assert os.environ["PT_HPU_LAZY_MODE"] == "0"
torch.hpu = types.SimpleNamespace(
    is_available=lambda: "MOCK_NO_CARD" not in os.environ,
    device_count=lambda: 8,
    get_device_name=lambda: "GAUDI2",
)
"""
PYG = "__version__ = '2.6.1'"
CORE = "habana_frameworks/torch/core.py"
GAUDI = {
    CORE: BRIDGE,
    "habana_frameworks/torch/__init__.py": "",
    "habana_frameworks/torch/required_version.txt": "2.5.1\n",
    "habana_torch_plugin-1.19.0.561.dist-info/METADATA": (
        "Metadata-Version: 2.1\nName: habana-torch-plugin\nVersion: 1.19.0.561\n"
    ),
}
CRASH = "import os, signal; print('last words'); os.kill(os.getpid(), signal.SIGKILL)"
HANG = "import time; time.sleep(600)"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes the given files, a mock torch and a mock PyG all that is installed."""
    for name in ("GDL_DEVICE", "PT_HPU_LAZY_MODE", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(files):
        defaults = {"torch.py": TORCH, "torch_geometric.py": PYG, "filelock.py": "FileLock = None"}
        for name, text in (defaults | files).items():
            if text is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
        for package in ("gdl_kit", "psutil"):
            (tmp_path / package).symlink_to(sys.modules[package].__path__[0])
        library = os.path.dirname(os.__file__)
        standard = [library, os.path.join(library, "lib-dynload")]
        monkeypatch.setattr(sys, "path", [str(tmp_path), *standard])

    return install


def examine(timeout=60):
    return {check.name: check for check in judge(take_survey(timeout))}


def problems(checks):
    assert all(check.remedy for check in checks.values() if check.status == "problem")
    return [name for name, check in checks.items() if check.status == "problem"]


def test_a_laptop_is_healthy_even_without_a_compiler(install, capsys):
    install({})
    assert main(["doctor"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "No problems found" in printed
    assert "warning C++ compiler" in printed and "apt install g++" in printed


def test_a_sound_gaudi_machine(install):
    install(GAUDI)
    checks = examine()
    assert problems(checks) == []
    assert checks["bridge"].detail == "habana-torch-plugin 1.19.0.561 loads"
    assert checks["release"].status == "ok"
    assert checks["card"].detail == "GAUDI2, free; 8 visible"
    assert "chooses hpu" in checks["device"].detail


@pytest.mark.parametrize(
    ("file", "source", "culprit", "words"),
    [
        ("torch.py", None, "torch", "not installed"),
        ("torch.py", "raise OSError('libmkl.so is missing')", "torch", "libmkl.so is missing"),
        ("torch.py", "raise SystemExit(0)", "torch", "SystemExit"),
        (
            "torch.py",
            CRASH,
            "torch",
            "killed by SIGKILL, as when memory runs out; its output:\nlast words",
        ),
        ("torch_geometric.py", None, "PyG", "not installed"),
        ("torch_geometric.py", "__version__ = '2.5.3'", "PyG", "needs 2.6 or later"),
        (CORE, "raise OSError('libSynapse.so')", "bridge", "libSynapse.so"),
        (CORE, CRASH, "bridge", "killed by SIGKILL"),
        ("habana_frameworks/torch/required_version.txt", "2.4.0", "bridge", "built for torch 2.4"),
        *(
            (f"{name}.py", "raise OSError('undefined symbol')", name, "symbol")
            for name in EXTENSIONS
        ),
    ],
)
def test_one_fault_is_blamed_on_its_cause_alone(install, file, source, culprit, words):
    install(GAUDI | {file: source})
    checks = examine()
    assert problems(checks) == [culprit]
    assert words in checks[culprit].detail


@pytest.mark.parametrize(("file", "culprit"), [("torch.py", "torch"), (CORE, "bridge")])
def test_a_hanging_import_is_given_up_and_leaves_no_process(install, file, culprit):
    before = psutil.Process().children()
    install(GAUDI | {file: HANG})
    checks = examine(timeout=3)
    assert problems(checks) == [culprit]
    assert "no answer within 3 s" in checks[culprit].detail
    assert set(psutil.Process().children()) <= set(before)


def test_a_crashing_extension_does_not_hide_the_next(install, capsys):
    install({"torch_scatter.py": CRASH, "pyg_lib.py": "__version__ = '0.4.0'"})
    assert main(["doctor"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "pip uninstall torch_scatter" in printed
    assert "gdl_kit.compat.install()" in printed
    assert "ok pyg_lib 0.4.0 loads" in printed


def test_stand_ins_are_not_taken_for_installed_extensions(install):
    compat.install()  # as in a notebook, after setup()
    install({})
    checks = examine()
    assert checks["device"].status == "ok"
    assert checks["extensions"].detail.startswith("none installed")
    assert not set(EXTENSIONS) & set(checks)


@pytest.mark.parametrize(
    ("variable", "value", "culprit", "words"),
    [
        ("MOCK_NO_CARD", "1", "card", "sees no card"),
        ("MOCK_CARD_ERROR", "synStatus=8 Device acquire failed.", "card", "another process"),
        ("MOCK_CARD_ERROR", "Device acquire failed. No devices found.", "card", "sees no card"),
        ("MOCK_CARD_ERROR", "firmware", "card", "does not work"),
        ("PT_HPU_LAZY_MODE", "1", "mode", "lazy mode"),
        ("GDL_DEVICE", "gpu", "device", "'gpu'"),
    ],
)
def test_card_and_settings(install, monkeypatch, variable, value, culprit, words):
    install(GAUDI)
    monkeypatch.setenv(variable, value)
    checks = examine()
    assert problems(checks) == [culprit]
    assert words in checks[culprit].detail


@pytest.mark.parametrize(
    ("release", "torch", "python", "status"),
    [
        ("1.18.0.524", "2.4.0a0+git74cd574", "3.10.12", "ok"),
        ("1.17.1.40", "2.3.1a0+git4989238", "3.10.12", "problem"),
        ("1.20.0.543", "2.6.0+hpu.git", "3.10.12", "ok"),
        ("1.24.0.1007", "2.10.0+hpu.git", "3.12.3", "ok"),
        ("1.24.1.482", "2.11.0+hpu.git", "3.12.3", "ok"),
        ("1.24.2.481", "2.13.0+cpu", "3.12.3", "ok"),
        ("1.24.2.481", "2.10.0+hpu.git", "3.12.3", "problem"),
        ("1.24.3.1", "2.14.0+hpu.git", "3.12.3", "unknown"),
        ("1.22.0.740", "2.13.0", "3.12.3", "problem"),
        ("1.22.0.740", "2.7.1+hpu.git", "3.13.1", "problem"),
        ("1.25.0.1", "2.11.0+hpu.git", "3.12.3", "unknown"),
        ("0.0.0+git5a56187", "2.5.1+git", "3.12.3", "unknown"),
        (None, "2.5.1+git", "3.12.3", "unknown"),
    ],
)
def test_support_matrix(release, torch, python, status):
    found = {"bridge files": {"version": release, "built_for": None}, "torch": torch}
    survey = Survey(python, probes={step: Outcome(step, value) for step, value in found.items()})
    assert {check.name: check.status for check in judge(survey)}["release"] == status


def test_newer_libraries_are_unknown_and_no_problem():
    found = {"bridge files": None, "torch": "3.0.0", "torch_geometric": "2.10.0"}
    survey = Survey("3.14.0", probes={step: Outcome(step, value) for step, value in found.items()})
    assert [check.status for check in judge(survey)[:3]] == ["unknown"] * 3


def test_the_command_itself_never_loads_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('damaged')")
    program = """
        import json, sys
        sys.path.insert(0, ".")
        from gdl_kit.cli import main
        class Guard:
            def find_spec(self, name, *rest):
                assert name != "torch"
        sys.meta_path.insert(0, Guard())
        assert main(["doctor", "--self-test"]) == 1
        result = json.load(open("gdl-kit-self-test.json"))
        assert "damaged" in result["error"] and not result["complete"]
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


def test_terminating_the_command_ends_its_child(tmp_path):
    (tmp_path / "torch.py").write_text(f"open('started', 'w').close(); {HANG}")
    command = [sys.executable, "-m", "gdl_kit.cli", "doctor", "--timeout", "60"]
    with psutil.Popen(command, cwd=tmp_path) as doctor:
        while not (tmp_path / "started").exists():
            assert doctor.poll() is None
            time.sleep(0.02)
        (child,) = doctor.children()
        doctor.terminate()
        assert doctor.wait() == 130
    assert not child.is_running()
