"""The cards: a file for each module id, locked by the process that holds it. Also `hl-smi`."""

import fcntl
import os
import sys
from pathlib import Path

CARDS = Path(__file__).with_name("cards")
held = None


def modules():
    return sorted(int(card.name) for card in CARDS.iterdir())


def acquire():
    """Take a card, until the process ends."""
    global held
    if held is not None:
        return
    for module in _candidates():
        descriptor = os.open(CARDS / str(module), os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
        else:
            (CARDS / str(module)).write_text(str(os.getpid()))
            held = module
            return
    detail = "" if modules() else " No devices found."
    raise RuntimeError(f"synStatus=8 [Device not found] Device acquire failed.{detail}")


def _candidates():
    """HLS_MODULE_ID is only a preference, unless HABANA_VISIBLE_MODULES is set too."""
    if "HLS_MODULE_ID" not in os.environ:
        return modules()
    asked = [module for module in modules() if module == int(os.environ["HLS_MODULE_ID"])]
    ranks = int(os.environ.get("WORLD_SIZE", os.environ.get("OMPI_COMM_WORLD_SIZE", 1)))
    if "HABANA_VISIBLE_MODULES" in os.environ or ranks > len(modules()):
        return asked
    return asked + modules()


def _holder(module):
    # Trying the lock would make the card busy for a moment.
    process = (CARDS / str(module)).read_text()
    return process if process and Path("/proc", process).exists() else "N/A"


def hl_smi(arguments):
    """The columns that follow -Q, as CSV."""
    query = arguments[arguments.index("-Q") + 1] if "-Q" in arguments else "index,module_id,pid"
    columns = query.split(",")
    print(", ".join(columns))
    for index, module in enumerate(modules()):
        card = {"index": index, "module_id": module, "pid": _holder(module)}
        print(", ".join(str(card[column]) for column in columns))


if __name__ == "__main__":
    hl_smi(sys.argv[1:])
