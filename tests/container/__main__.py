import argparse
from pathlib import Path

from tests.container import build

parser = argparse.ArgumentParser(
    prog="python -m tests.container", description="Build a stand-in for Intel's Gaudi container."
)
parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
parser.add_argument("--modules", type=int, nargs="+", default=[4], help="the cards' module ids")
options = parser.parse_args()
if options.folder.exists():
    parser.error(f"{options.folder} already exists")
container = build(options.folder, options.modules)
print(f"Run a command in it, for example: {container.prefix / 'enter'} make test")
