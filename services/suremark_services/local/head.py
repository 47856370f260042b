"""The process that holds a local Ray and the scorers. See launcher.py, which starts it.

It writes one line of JSON to the pipe that it is given, once it can score or knows that it cannot, and stops when its
standard input closes: so it does not outlive its parent, however that ends. It also stops when Ray itself has died.
"""

import json
import os
import select
import socket
import sys

import psutil
import ray
from ray import serve

from suremark.kinds import KINDS
from suremark_services.deployments import application

OBJECT_STORE_BYTES = 2**30
VITAL = {"gcs_server", "raylet"}  # nothing starts these again


def main(store: str, pipe: int, scratch: str) -> None:
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            logging_level="ERROR",
            log_to_driver=False,
            _temp_dir=scratch,
        )
        vital = [process for process in psutil.Process().children() if process.name() in VITAL]
        port = _free_port()
        serve.start(
            http_options={"host": "127.0.0.1", "port": _free_port()},
            grpc_options={
                "port": port,
                "grpc_servicer_functions": ["suremark.v1.scoring_pb2_grpc.add_ScoringServicer_to_server"],
                "enable_reflection": False,
            },
        )
        resources = ray.cluster_resources()
        threads = int(os.environ.get("OMP_NUM_THREADS") or max(1, resources["CPU"]))
        gpus = min(1, resources.get("GPU", 0)) / len(KINDS)
        args = {"store": store, "threads": threads, "gpus": gpus, "waits": False}
        targets = [serve.RunTarget(application(args | {"kind": kind}), kind, f"/{kind}") for kind in KINDS]
        answers = [handle.problems.remote() for handle in serve.run_many(targets)]
        problems = [problem for answer in answers for problem in answer.result()]
        os.write(pipe, json.dumps({"address": f"127.0.0.1:{port}", "problems": problems}).encode() + b"\n")
        while not select.select([sys.stdin], [], [], 1)[0]:
            if psutil.wait_procs(vital, timeout=0)[0]:
                os._exit(1)  # a shutdown would wait for what has died; the launcher ends the rest
    finally:
        ray.shutdown()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
