"""Starting the emulated device. It cannot be unloaded, so everything runs in child processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gdl_kit.gaudi._emulator.build import built_library

ROOT = Path(__file__).resolve().parents[2]
START = "import gdl_kit; gdl_kit.gaudi.emulate(); import torch; print(torch.ones(1).to('hpu'))"

pytestmark = pytest.mark.usefixtures("no_real_bridge")


def python(*arguments, **variables):
    environment = {**os.environ, "GDL_DEVICE": "auto", **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *arguments], env=environment, cwd=ROOT, **pipes)


def test_ordinary_programs():
    child = python("-m", "pytest", "-q", "--emulate", "tests/gaudi/emulated_programs.py")
    printed = child.communicate()[0]
    assert child.returncode == 0, printed


def test_two_processes_build_it_once_and_a_third_finds_it(tmp_path):
    compiler = tmp_path / "counting c++"
    compiler.write_text(f'#!/bin/sh\necho run >> "{tmp_path}/runs"\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    variables = {"GDL_CACHE": str(tmp_path / "a cache"), "CXX": f"'{compiler}'"}
    pair = [python("-c", START, **variables) for _ in range(2)]
    printed = [child.communicate()[0] for child in pair]
    assert all("device='hpu:0'" in text and "emulated Gaudi" in text for text in printed), printed
    assert "Building" in "".join(printed)
    assert (tmp_path / "runs").read_text() == "run\n"
    third = python("-c", START, **{**variables, "CXX": "missing"}).communicate()[0]
    assert "Building" not in third and "device='hpu:0'" in third


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CXX": "", "PATH": ""}, "apt install g++"),
        ({"CXX": "false"}, "does not compile against torch"),
        ({"PT_HPU_LAZY_MODE": "1"}, "only eager mode is emulated"),
        ({"GDL_CACHE": "/dev/null/cache"}, "Set GDL_CACHE"),
    ],
)
def test_a_failure_says_what_to_do_and_leaves_the_cpu_usable(variables, message, tmp_path):
    program = (
        "import gdl_kit\n"
        "try: gdl_kit.gaudi.emulate()\n"
        "except gdl_kit.device.DeviceError as error: print(error); gdl_kit.setup()"
    )
    variables = {"GDL_CACHE": str(tmp_path), "CUDA_VISIBLE_DEVICES": "", **variables}
    printed = python("-c", program, **variables).communicate()[0]
    assert message in printed and "device: cpu" in printed


@pytest.mark.parametrize(("version", "is_refused"), [("2.5.1+cpu", True), ("2.6.0a0+git1", False)])
def test_an_old_torch_is_refused_before_any_compiler_runs(version, is_refused, tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(f'#!/bin/sh\ntouch "{tmp_path}/ran"\nexit 1\n')
    compiler.chmod(0o755)
    program = (
        "import gdl_kit, torch\n"
        f"torch.__version__ = torch.torch_version.TorchVersion({version!r})\n"
        "try: gdl_kit.gaudi.emulate()\n"
        "except gdl_kit.device.DeviceError as error: print(error)"
    )
    printed = python("-c", program, GDL_CACHE=str(tmp_path), CXX=str(compiler)).communicate()[0]
    assert (f"needs torch 2.6 or later, and this is {version}" in printed) == is_refused, printed
    assert (tmp_path / "ran").exists() != is_refused


def test_it_builds_in_conda_forges_layout(tmp_path, monkeypatch):
    """Headers and libraries lie in the environment, and the package links only to the latter."""
    package = tmp_path / "lib" / "python3" / "site-packages" / "torch"
    (package / "lib").mkdir(parents=True)
    libraries = Path(torch.__file__).with_name("lib")
    c10, kernels = next(libraries.glob("libc10.*")), next(libraries.glob("libtorch_cpu.*"))
    (tmp_path / "include").symlink_to(c10.resolve().parents[1] / "include")
    (package / "lib" / c10.name).symlink_to(shutil.copy(c10, tmp_path / "lib"))
    (package / "lib" / kernels.name).symlink_to(kernels)
    monkeypatch.setattr(torch, "__file__", str(package / "__init__.py"))
    monkeypatch.setenv("GDL_CACHE", str(tmp_path / "cache"))
    assert b"gdl_counters" in built_library().read_bytes()


def test_it_refuses_to_shadow_a_real_bridge(tmp_path):
    (tmp_path / "habana_frameworks" / "torch").mkdir(parents=True)
    (tmp_path / "habana_frameworks" / "torch" / "__init__.py").touch()
    assert "will not shadow" in python("-c", START, PYTHONPATH=str(tmp_path)).communicate()[0]
