"""What a dry run costs: a GCN on Cora under `gdl-kit dry-run`, against plain Python on the CPU.

The two alternate, after one unmeasured run of each that fills the caches. Both run on the host,
so neither time says anything about Gaudi.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PROGRAM = """\
import json, sys, time
import gdl_kit
device = gdl_kit.setup()
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv

data = gdl_kit.datasets.load("cora").to(device)
layers = torch.nn.ModuleList([GCNConv(data.num_features, 16), GCNConv(16, 7)]).to(device)
optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
start = time.perf_counter()
for epoch in range(int(sys.argv[1])):
    optimizer.zero_grad()
    hidden = F.dropout(layers[0](data.x, data.edge_index).relu(), 0.5)
    logits = layers[1](hidden, data.edge_index)
    loss = F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])
    loss.backward()
    optimizer.step()
result = {"loss": loss.item(), "loop": time.perf_counter() - start, "device": loss.device.type}
with open(sys.argv[2], "w") as file:
    json.dump({**result, "threads": torch.get_num_threads(), "torch": torch.__version__}, file)
"""


def measure(command: list[str], device: str, result: Path) -> dict[str, Any]:
    start = time.perf_counter()
    done = subprocess.run(
        command, env={**os.environ, "GDL_DEVICE": device}, capture_output=True, text=True
    )
    whole = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"the {device} run failed:\n{done.stdout}{done.stderr}")
    measured = json.loads(result.read_text())
    if measured["device"] != device:
        sys.exit(f"expected a run on {device}, got {measured['device']}")
    return {**measured, "whole": whole}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if min(options.epochs, options.repeats) < 1:
        parser.error("--epochs and --repeats must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        script, result = Path(folder, "gcn.py"), Path(folder, "result.json")
        script.write_text(PROGRAM)

        def pair(epochs: int) -> tuple[dict[str, Any], dict[str, Any]]:
            arguments = [str(epochs), str(result)]
            plain = [sys.executable, str(script), *arguments]
            dry = [sys.executable, "-m", "gdl_kit.cli", "dry-run", str(script), "--", *arguments]
            return measure(plain, "cpu", result), measure(dry, "hpu", result)

        pair(1)
        pairs = [pair(options.epochs) for _ in range(options.repeats)]

    cpu, dry = pairs[0]
    print(
        f"Cora GCN, {options.epochs} epochs, median of {options.repeats}; torch {cpu['torch']}, "
        f"{cpu['threads']} threads; final loss {cpu['loss']:.4f} (CPU), {dry['loss']:.4f} (dry run)"
    )
    if not math.isclose(cpu["loss"], dry["loss"], rel_tol=0.05):
        sys.exit("the two runs did not train the same model")
    print(f"{'':<14}{'CPU':>9}{'dry run':>10}   ratio (lowest to highest)")
    for label, key in (("whole command", "whole"), ("training loop", "loop")):
        plain_s, dry_s = (statistics.median(runs[side][key] for runs in pairs) for side in (0, 1))
        ratios = [second[key] / first[key] for first, second in pairs]
        print(
            f"{label:<14}{plain_s:>7.2f} s{dry_s:>8.2f} s   {statistics.median(ratios):.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
