"""`gdl-kit serve --dry-run`. The dry run executes this very file, with the options as JSON."""

import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from gdl_kit.cli._servers import start_server

# How many requests arrive together: from a quiet server to one whose batches are full.
_WAVES = (1, 1, 1, 1, 2, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128, 180, 256, 512)
_DELAY_MS = 150  # so that a wave is batched as a whole, however slowly it is sent


def rehearse(options: argparse.Namespace) -> int:
    from gdl_kit.gaudi._for_kit import run_dry_run

    if options.device not in (None, "hpu"):
        raise ValueError(f"a dry run uses the emulated hpu, and not --device {options.device}")
    inputs = {Path(name).resolve() for name in (options.weights, options.graph)}
    if options.json and options.json.resolve() in inputs:
        raise ValueError(f"--json {options.json} would overwrite an input; name another file")
    passed_on = {**vars(options), "device": "hpu", "max_delay_ms": _DELAY_MS, "run": None}
    arguments = [json.dumps(passed_on, default=os.fspath)]
    job = argparse.Namespace(**passed_on, file=__file__, arguments=arguments, steps=None)
    return run_dry_run(job, f"a server of {options.model}")


def _serve_some_requests(options: argparse.Namespace) -> None:
    from gdl_kit.gaudi._for_kit import add_audit_note

    with tempfile.TemporaryDirectory() as scratch:
        try:
            server, data = start_server(options, Path(scratch))
        except (ValueError, OSError) as error:
            if error.__cause__ is not None:  # the model raised, which the report should show
                raise error.__cause__ from None
            print(f"gdl-kit serve: {error}", file=sys.stderr)
            sys.exit(2)
        with server:
            _send_waves(server, data)
    counts = server.metrics()
    shapes = (
        f"Different shapes of input: {counts['shapes']}. A card compiles the model for each."
        if counts["shapes"]
        else "All came from a stored full-graph pass, so no request runs the model on the card."
    )
    add_audit_note(
        f"The server answered {counts['answered']:,} requests in {counts['batches']:,} batches. "
        + shapes
    )


def _send_waves(server: Any, data: Any) -> None:
    from gdl_kit.scale import InvalidGraph

    requests = data if isinstance(data, list) else range(server.node_count)
    chance = random.Random(0)
    for count in _WAVES:
        wave = chance.choices(requests, k=min(count, server.max_queue))
        for future in [server.submit(request) for request in wave]:
            if not isinstance(future.exception(), InvalidGraph):  # as an example over the limits is
                future.result()


if __name__ == "__main__":
    given = argparse.Namespace(**json.loads(sys.argv[1]))
    given.weights = Path(given.weights)
    _serve_some_requests(given)
