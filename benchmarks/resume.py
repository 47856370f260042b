"""How long a second try takes after `score` is killed at 75%, or loses S3 there. Needs `minio` on the PATH.

The test table of an item of a `suremark demo` run is repeated up to the size, and scored from S3 to S3. The S3 server
is one of its own on loopback, and each command is killed if it outlasts --limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import boto3

from printing import print_machine, print_table
from suremark import files, load_item
from suremark.files.outputs import write_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import read_csv, upload
from servers import Minio, running

BUCKET = "s3://resume"
RETRY_SECONDS = 5  # the outage lasts until the first try gives up

Fault = Callable[[subprocess.Popen[str]], object]


def attempt(arguments: list[str], limit: float, fault: Fault | None = None) -> float:
    """The seconds that `suremark score` took. It must fail if it meets the fault, and succeed otherwise."""
    started, log = time.perf_counter(), []
    command = [sys.executable, "-m", "suremark_cli", "score", *arguments, f"--retry-seconds={RETRY_SECONDS}"]
    with running(*command, stderr=subprocess.PIPE, text=True) as process:
        (watchdog := threading.Timer(limit, process.kill)).start()
        try:
            for line in process.stderr:
                log.append(line)
                if fault and line.startswith("Scoring: 75%"):
                    fault(process)
            code = process.wait()
        finally:
            watchdog.cancel()
    seconds = time.perf_counter() - started
    if seconds > limit or bool(code) != bool(fault) or "Scoring: 75%\n" not in log:
        sys.exit(f"`score` ended with {code} after {seconds:.0f} s.\n{''.join(log)}")
    return seconds


def rows_of(location: str) -> list[dict[str, object]]:
    return [json.loads(line) for line in files.read(location).splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that `suremark demo` wrote")
    parser.add_argument("--kind", choices=["text", "drawing"], default="text")
    parser.add_argument("--store", help="by default, the run's own")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--limit", type=float, default=1_800, help="seconds for each command")
    options = parser.parse_args()
    folder = options.run / options.kind
    item, responses = load_item(folder / "item.yaml"), read_csv(folder / "test.csv")

    with tempfile.TemporaryDirectory() as scratch:
        minio = Minio(Path(scratch))
        os.environ |= minio.settings
        minio.start()
        try:
            boto3.client("s3").create_bucket(Bucket=BUCKET.removeprefix("s3://"))
            upload(folder, BUCKET)
            repeated = (row | {"id": str(k)} for k, row in zip(range(options.rows), cycle(responses)))
            write_table(table := f"{BUCKET}/many.parquet", dict.fromkeys(responses[0], str), repeated)
            arguments = [table, f"--item={item.id}", f"--store={options.store or options.run / 'models'}"]
            whole = attempt([*arguments, f"--out={BUCKET}/whole.jsonl"], options.limit)
            expected, results = rows_of(f"{BUCKET}/whole.jsonl"), []
            faults: dict[str, Fault] = {"Killed": subprocess.Popen.kill, "S3 lost": lambda _: minio.stop()}
            for number, (name, fault) in enumerate(faults.items()):
                again = [*arguments, "--out", out := f"{BUCKET}/{number}.jsonl"]
                first = attempt(again, options.limit, fault)
                if minio.process.poll() is not None:
                    minio.start()
                second = attempt(again, options.limit)
                same = sum(row == other for row, other in zip(rows_of(out), expected, strict=True))
                results.append([name, f"{first:.0f} s", f"{second:.0f} s", f"{second / whole:.0%}", f"{same:,}"])
        finally:
            minio.stop()

    print_machine()
    print(f"An undisturbed run of {options.rows:,} responses to {item.id} takes {whole:.0f} s.\n")
    print_table(["At 75%", "First try", "Second try", "Of the undisturbed run", "Identical rows"], results)


if __name__ == "__main__":
    main()
