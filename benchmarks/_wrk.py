"""Servers in processes of their own, and wrk in another to put them under load."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

# `make bench` does not put the programs of .peers on PATH.
WRK = shutil.which(
    "wrk", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)
_SEEDS = itertools.count()
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Load(NamedTuple):
    connections: int
    seconds: float
    answered: int
    refused: int  # with any status of 400 or above
    lost: int  # to a broken connection, or to a wait of over ten seconds
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.answered / self.seconds


class Server(NamedTuple):
    url: str
    pid: int
    node_count: int

    def ask(self, path: str, document: Any = None) -> bytes:
        body = None if document is None else json.dumps(document).encode()
        request = urllib.request.Request(
            self.url + path, body, {"Content-Type": "application/json"}
        )
        with _WITHOUT_PROXY.open(request) as reply:
            return reply.read()

    def load(self, connections: int, request_size: int, seconds: int) -> Load:
        """Each connection sends its next request as soon as it has an answer: a closed loop."""
        script = Path(__file__).with_suffix(".lua")
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout=10", f"--script={script}"]
        arguments = map(str, (self.node_count, request_size, next(_SEEDS)))
        printed = subprocess.check_output([WRK, *options, f"{self.url}/predict", *arguments])
        return Load(connections, **json.loads(printed.splitlines()[-1]))


@contextmanager
def running(module: str, arguments: list[str], node_count: int) -> Iterator[Server]:
    """Start a server that prints "Serving on URL" when it is ready."""
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout:
                if line.startswith("Serving on "):
                    break
            else:
                raise SystemExit(f"{module} did not start.")
            yield Server(line.split()[2], process.pid, node_count)
        finally:
            process.terminate()
