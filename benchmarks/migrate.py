"""How fast `migrate` is: a folder of 500 files, start-up, and growth with a notebook's size.

The peer only reads and parses the same input, which is the least that any such tool must do.
"""

import argparse
import ast
import base64
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks._race import race
from migrate import migrate_file

PEER = """
import ast, json, pathlib, sys
given = pathlib.Path(sys.argv[1])
for path in given.rglob("*") if given.is_dir() else [given]:
    try:
        if path.suffix == ".py":
            ast.parse(path.read_bytes())
        elif path.suffix == ".ipynb":
            for cell in json.loads(path.read_bytes()).get("cells", []):
                if cell["cell_type"] == "code":
                    lines = "".join(cell["source"]).splitlines()
                    try:
                        ast.parse("\\n".join(x for x in lines if not x.startswith(("!", "%"))))
                    except SyntaxError:
                        pass
    except (SyntaxError, ValueError, OSError):
        pass
"""
HEAD = """import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv
from torch_scatter import scatter_mean

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
"""
EXPERIMENT = """
class Net{n}(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.first = GCNConv(features, {n} + 16)
        self.second = GCNConv({n} + 16, classes)

    def forward(self, x, edge_index, batch):
        x = F.dropout(self.first(x, edge_index).relu(), p=0.5, training=self.training)
        return scatter_mean(self.second(x, edge_index), batch, dim=0)


model{n} = Net{n}(dataset.num_features, dataset.num_classes).to(device)
optimizer = torch.optim.Adam(model{n}.parameters(), lr=0.01, weight_decay=5e-4)
for epoch in range(1, 201):
    for data in loader:
        data = data.cuda()
        optimizer.zero_grad()
        loss = F.cross_entropy(model{n}(data.x, data.edge_index, data.batch), data.y)
        loss.backward()
        optimizer.step()
    torch.cuda.synchronize()
    print(f"Epoch: {{epoch:03d}}, Loss: {{loss:.4f}}")
"""


def script(experiments: int) -> str:
    return HEAD + "".join(EXPERIMENT.format(n=n) for n in range(experiments))


def notebook(experiments: int) -> str:
    """Each experiment brings 100 kB of outputs: a figure and a training log."""
    figure = base64.b64encode(random.Random(0).randbytes(66_000)).decode()
    log = [f"Epoch: {epoch:03d}, Loss: {1 / epoch:.4f}\n" for epoch in range(1, 300)]
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": log},
        {"output_type": "display_data", "metadata": {}, "data": {"image/png": figure}},
    ]
    sources = ["!pip install torch-scatter", HEAD]
    sources += [EXPERIMENT.format(n=n) for n in range(experiments)]
    cells = [
        {
            "cell_type": "code",
            "execution_count": number + 1,
            "metadata": {},
            "outputs": outputs if number > 1 else [],
            "source": source.splitlines(keepends=True),
        }
        for number, source in enumerate(sources)
    ]
    content = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1)


def make_project(folder: Path, files: int = 500) -> Path:
    """Synthetic code: one notebook to seven scripts, of 30 to 260 lines each."""
    for number in range(files):
        text, suffix = (script, "py") if number % 8 else (notebook, "ipynb")
        path = folder / f"part{number % 20}" / f"train{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text(1 + number % 11))
    return folder


def command_line(source: Path, scratch: Path, rounds: int) -> tuple[float, float, int]:
    """The milliseconds of a migrate process and of the peer's, and the number of code files."""
    outputs = Path(tempfile.mkdtemp(dir=scratch))
    report = outputs / "report.json"

    def ours() -> None:
        target = Path(tempfile.mkdtemp(dir=outputs))  # empty, so that every file is written
        command = [sys.executable, "-m", "migrate", str(source), "-o", str(target)]
        subprocess.run([*command, "--report", str(report)], capture_output=True, check=False)

    def peer() -> None:
        subprocess.run([sys.executable, "-c", PEER, str(source)], capture_output=True, check=True)

    times = race({"ours": ours, "peer": peer}, rounds)
    files = json.loads(report.read_text())["files"]
    code = [file for file in files if file["path"].endswith((".py", ".ipynb"))]
    if not any(file["changes"] for file in code):
        raise SystemExit(f"migrate changed nothing in {source}, so the time would mean little")
    if failed := sum(file["status"] == "failed" for file in code):
        print(f"{failed} of {len(code)} files in {source} failed", file=sys.stderr)
    shutil.rmtree(outputs)
    return times["ours"], times["peer"], len(code)


def parse_only(path: Path) -> Callable[[], object]:
    def peer() -> None:
        for cell in json.loads(path.read_bytes())["cells"][1:]:
            ast.parse("".join(cell["source"]))

    return peer


def row(work: str, ours: float, peer: float) -> None:
    print(f"| {work} | {ours:,.0f} | {peer:,.0f} | {ours / peer:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="real code, in place of 500 synthetic files")
    parser.add_argument("--megabytes", type=int, default=100, help="the largest notebook")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.folder and not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    print("| Work | migrate, ms | Parsing alone, ms | Cost |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = options.folder or make_project(scratch / "project")
        ours, peer, files = command_line(folder, scratch, options.rounds)
        work = f"{files} {'' if options.folder else 'synthetic '}files"
        row(work, ours, peer)

        for path, text in ((scratch / "a.py", script(1)), (scratch / "a.ipynb", notebook(1))):
            path.write_text(text)
            ours, peer, _ = command_line(path, scratch, options.rounds)
            row(f"start-up and one small {path.suffix} file", ours, peer)

        path = scratch / "large.ipynb"
        for experiments in (max(options.megabytes * k // 10, 1) for k in (1, 10, 100)):
            size = path.write_text(notebook(experiments)) / 1e6
            rivals = {"ours": partial(migrate_file, path), "peer": parse_only(path)}
            times = race(rivals, options.rounds)
            row(f"a notebook of {size:.0f} MB", times["ours"], times["peer"])


if __name__ == "__main__":
    main()
