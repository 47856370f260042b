"""Bulk scoring from S3 to S3, as a local command and as a Ray job on the same cores. Needs `minio` on the PATH.

A text item's test table is repeated up to each size. Throughput is the extra rows over the extra time between the two
sizes, which leaves out start-up. Memory is the peak, Ray's own processes included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import boto3
import psutil

from arms import gigabytes
from common import live_item, test_table
from printing import print_machine, print_table
from suremark import Store
from suremark.files.outputs import write_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import BIN, Minio, ray_head

SIZES = (5_000, 50_000)


def watch(job: subprocess.Popen[str], root: int) -> tuple[float, float]:
    """The job's seconds, and the peak gigabytes of the processes under `root`."""
    started, peak = time.perf_counter(), 0.0
    while True:
        with suppress(psutil.Error):
            peak = max(peak, gigabytes(root))
        with suppress(subprocess.TimeoutExpired):
            log = job.communicate(timeout=1)[0]
            if job.returncode:
                sys.exit(log)
            return time.perf_counter() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", required=True, type=lambda path: Store(Path(path).resolve()))
    arguments = parser.parse_args()
    item = live_item(arguments.folder, arguments.store)
    responses = test_table(item, arguments.folder)[0]

    with tempfile.TemporaryDirectory() as scratch:
        minio = Minio(Path(scratch))
        os.environ |= minio.settings
        minio.start()
        try:
            boto3.client("s3").create_bucket(Bucket="bulk")
            commands = []
            for size in SIZES:
                rows = ({"id": str(k), "text": r.text} for k, r in zip(range(size), cycle(responses)))
                write_table(source := f"s3://bulk/{size}.parquet", {"id": str, "text": str}, rows)
                options = ["--item", item.id, "--store", arguments.store.location, "--out", "s3://bulk/scores.parquet"]
                commands.append(["score", source, *options])
            quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            local = [watch(job := subprocess.Popen([BIN / "suremark", *c], **quiet), job.pid) for c in commands]
            with ray_head() as head:
                on_ray = [watch(head.submit(*command), head.process.pid) for command in commands]
        finally:
            minio.stop()

    print_machine()
    rows = [
        [name, f"{a:.0f} s, {small:.2f} GB", f"{b:.0f} s, {large:.2f} GB", f"{(SIZES[1] - SIZES[0]) / (b - a):.0f}"]
        for name, ((a, small), (b, large)) in (("Local", local), ("Ray job", on_ray))
    ]
    print_table(["Run", *(f"{size:,} texts" for size in SIZES), "Texts a second"], rows)


if __name__ == "__main__":
    main()
