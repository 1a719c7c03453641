"""Types of arguments that several subcommands take."""

import argparse
from contextlib import suppress


def seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")
