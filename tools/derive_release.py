"""Derives what one Gaudi release runs on the card, in eager mode, from the bridge's source.

    python tools/derive_release.py 1.24 CHECKOUT --commit HASH

CHECKOUT is a copy of HabanaAI/gaudi-pytorch-bridge at that release. The tool rewrites the key
"operators" of gdl_kit/gaudi/_releases/1.24.json with names alone, and leaves the other keys, which
are kept by hand, as they are.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import torch
import yaml

RELEASES = Path(__file__).resolve().parents[1] / "gdl_kit" / "gaudi" / "_releases"
COMPOSITE_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)


class Bridge:
    """The parts of a checkout that decide whether an operator has a kernel in eager mode."""

    def __init__(self, checkout: Path) -> None:
        scripts, eager = checkout / "scripts", checkout / "habana_eager"
        self.entries = yaml.safe_load((scripts / "hpu_op.yaml").read_text())
        # The generator keeps three lists of exceptions until 1.21. Later ones mark the entries.
        generator = _joined(scripts, "gen_op.py") + _joined(scripts / "gen_op", "*.py")
        self.eager_overrides = _listed(generator, "eager_ops_override_fns_whitelist")
        self.eager_frontends = _listed(generator, "eager_custom_frontends_whitelist")
        self.always_registered = _listed(generator, "non_mandatory_ops_whitelist")

        stubs = (eager / "unused_link_symbols.cpp").read_text()
        self.stubs = set(re.findall(r"FALLBACK_UNSUPPORTED_OP\w*\(\s*(\w+)", stubs))
        blocks = re.findall(r"TORCH_LIBRARY_IMPL\(aten, HPU.*?\n}", _joined(eager, "*.cpp"), re.S)
        # An indented registration stands under an `if`, and needs a setting to be turned on.
        self.by_hand = set(re.findall(r'\n  m\.impl\(\s*"(?:aten::)?(\w+)', "".join(blocks)))

    def is_registered(self, key: str, entry: dict[str, Any]) -> bool:
        """Eager mode leaves to PyTorch what PyTorch can build from other operators."""
        only_for_checks = entry.get("only_shared_layer") or entry.get("only_slrg")
        if only_for_checks or "eager" in entry.get("frontend_blocklist", []):
            return False
        if not torch._C._dispatch_has_kernel(f"aten::{key}"):
            return False  # not in the installed torch, so no audit will meet it
        if entry.get("treat_as_dtdf") or any(name in key for name in self.always_registered):
            return True
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        return not any(has_kernel(f"aten::{key}", composite) for composite in COMPOSITE_KEYS)

    def has_eager_kernel(self, name: str, entry: dict[str, Any]) -> bool:
        override = entry.get("override_fn")
        if name in self.stubs:
            return False
        if not self.eager_frontends:
            return "lazy" not in (override or "")
        if "op_frontend" in entry:
            return entry["op_frontend"] in self.eager_frontends
        return override is None or override in self.eager_overrides


def derive(checkout: Path) -> dict[str, list[str]]:
    """The operators with a kernel, and those of them whose arguments the bridge checks first."""
    bridge = Bridge(checkout)
    kernels = {_plain_name(name) for name in bridge.by_hand}
    checked = set()
    for key, entry in bridge.entries.items():
        name = _plain_name(key)
        if schema := entry.get("custom_op_schema"):
            namespace = schema.partition("::")[0]
            if namespace != "hpu":  # the audit takes the bridge's own operators as given
                kernels.add(f"{namespace}::{name}")
        elif bridge.is_registered(key, entry) and bridge.has_eager_kernel(name, entry):
            kernels.add(name)
            if "fallback_check" in entry:
                checked.add(name)
    return {"checked": sorted(checked), "kernels": sorted(kernels)}


def _plain_name(key: str) -> str:
    """As the audit names an operator: with no overload, and no underscore for in-place."""
    name = key.partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


def _joined(folder: Path, pattern: str) -> str:
    return "\n".join(path.read_text() for path in sorted(folder.rglob(pattern)))


def _listed(source: str, variable: str) -> list[str]:
    found = re.search(rf"^{variable} = \[(.*?)\]", source, re.S | re.M)
    return re.findall(r'"(\w+)"', found[1]) if found else []


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", help="such as 1.24")
    parser.add_argument("checkout", type=Path, help="the bridge's source at that release")
    parser.add_argument("--commit", required=True, help="the checkout's commit, for the record")
    options = parser.parse_args()
    path = RELEASES / f"{options.release}.json"
    if not path.exists():
        parser.error(f"there is no {path}: copy the latest release's file, and edit it first")
    if not (options.checkout / "scripts" / "hpu_op.yaml").exists():
        parser.error(f"{options.checkout} has no scripts/hpu_op.yaml, so it is not the bridge")
    release = json.loads(path.read_text())
    before = set(release.get("operators", {}).get("kernels", []))
    release["operators"] = {"commit": options.commit, **derive(options.checkout)}
    path.write_text(json.dumps(release, indent=1) + "\n")
    after = set(release["operators"]["kernels"])
    print(f"{len(after)} kernels; {len(after - before)} gained, lost: {sorted(before - after)}")


if __name__ == "__main__":
    main()
