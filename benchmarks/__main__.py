"""Runs the speed benchmarks, each in a process of its own, and prints Markdown tables."""

import argparse
import subprocess
import sys

ANY_DEVICE = ("scatter", "layers")
HOST_ONLY = (
    "points",
    "sampling",
    "dry_run",
    "migrate",
    "translation",
    "quiver",
    "serving",
    "large_features",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, cuda or hpu")
    device = parser.parse_args().device
    runs = [[name, "--device", device] for name in ANY_DEVICE]
    if device == "cpu":
        runs += [[name] for name in HOST_ONLY]
    codes = [subprocess.call([sys.executable, "-m", f"benchmarks.{n}", *rest]) for n, *rest in runs]
    sys.exit(any(codes))
