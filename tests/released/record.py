"""Writes the files of a release, with that release's code. Never rewrite a release's files.

From the checkout's root, for the first release:

    mkdir ../release && git archive e1a9618 gdl_kit migrate data | tar -x -C ../release
    PYTHONPATH=../release .venv/bin/python tests/released/record.py tests/released/e1a9618
"""

import json
import pickle
import sys
from pathlib import Path

import gdl_kit

gdl_kit.setup("cpu", verbose=False)

import cases  # noqa: E402
import interface  # noqa: E402
import torch  # noqa: E402
import torch_geometric  # noqa: E402


def opens_with_weights_only(path):
    try:
        torch.load(path, weights_only=True)
    except pickle.UnpicklingError:
        return False
    return True


def record_objects(folder):
    outputs, weights_only = {}, []
    for name, case in cases.CASES.items():
        torch.manual_seed(0)
        thing = case.make()
        case.use(thing)  # fills its caches, as a user's program would have
        path = folder / f"{name}.pt"
        torch.save(thing, path)
        outputs[name] = case.use(torch.load(path, weights_only=False))
        if opens_with_weights_only(path):
            weights_only.append(name)
    expected = {"outputs": outputs, "weights_only": weights_only}
    torch.save({**expected, "pyg": str(torch_geometric.__version__)}, folder / "expected.pt")


def record_interface(folder):
    """Each public name's parameters, and for a function or class, a pickled reference to it."""
    lines = []
    for name, thing in interface.public_objects().items():
        entry = {"name": name, "parameters": interface.parameters(thing)}
        is_member = "." in name.partition(":")[2]
        if callable(thing) and not is_member:
            entry["pickle"] = pickle.dumps(thing, protocol=0).decode("ascii")
        lines.append(json.dumps(entry) + "\n")
    (folder / "interface.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    if Path(gdl_kit.__file__).parents[1] == Path(__file__).resolve().parents[2]:
        sys.exit("This is the checkout's own gdl_kit. Put the released code on PYTHONPATH.")
    folder = Path(sys.argv[1])
    folder.mkdir()
    record_objects(folder)
    record_interface(folder)
