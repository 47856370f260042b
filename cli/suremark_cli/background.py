"""Run `suremark serve` as a child process for the length of a block."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from suremark.errors import SuremarkError


@dataclass(frozen=True)
class Service:
    address: str
    metrics: str
    process: subprocess.Popen[str]


@contextmanager
def running_service(store: str, *options: str) -> Iterator[Service]:
    """On free ports. Yields once it can score."""
    command = [sys.executable, "-m", "suremark_cli", "serve", "--store", store, "--port", "0", "--metrics-port", "0"]
    with subprocess.Popen([*command, "--log-level", "warning", *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                if ready := re.match(r"SERVING on (\S+), with metrics at (\S+)", line):
                    yield Service(ready[1], ready[2], process)
                    return
            raise SuremarkError("The service did not start.")
        finally:
            process.terminate()
