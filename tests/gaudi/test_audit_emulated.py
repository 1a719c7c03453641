"""The audit on the emulated device, which cannot be unloaded: one child runs every test."""

import subprocess
import sys
from pathlib import Path

FILES = (
    "audit_on_hpu.py",
    "test_audit.py",
    "test_audit_advice.py",
    "test_audit_compile.py",
    "test_releases.py",
)


def test_the_audit_on_the_emulated_device(no_real_bridge):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--emulate", *(f"tests/gaudi/{f}" for f in FILES)],
        cwd=Path(__file__).resolve().parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
