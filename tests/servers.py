"""A real S3 server and a real Ray head, on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import urllib3

from suremark_services.local.launcher import end_session, private_environment

BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=10, why=""):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, why
        time.sleep(0.2)
    return found


@contextmanager
def running(*command, **options):
    with subprocess.Popen(
        command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def replicas(root, kind):
    """The processes under `root` that are replicas of that scorer."""
    found = []
    for process in root.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (f"ServeReplica:{kind}" in " ".join(process.cmdline()))
    return found


def answers(url, **options):
    try:
        return urllib3.request("GET", url, retries=False, timeout=5, **options).status == 200
    except urllib3.exceptions.HTTPError:
        return False


class Minio:
    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.settings = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": "suremark",
            "AWS_SECRET_ACCESS_KEY": "suremark-test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        own = {"MINIO_ROOT_USER": "suremark", "MINIO_ROOT_PASSWORD": "suremark-test", "HOME": str(self.folder)}
        self.process = subprocess.Popen(
            ["minio", "server", "--quiet", "--address", self.address, self.folder / "data"],
            env=os.environ | own | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"},
            stdout=subprocess.DEVNULL,
        )
        eventually(lambda: answers(f"http://{self.address}/minio/health/cluster"), 60)

    def stop(self):
        self.process.kill()
        self.process.wait()


class RayHead:
    def __init__(self, process, environment, metrics_port):
        self.process, self.environment, self.metrics_port = process, environment, metrics_port
        self.headers = {"Authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"}

    def api(self, method, path, **options):
        return urllib3.request(
            method, self.environment["RAY_ADDRESS"] + path, headers=self.headers, timeout=90, **options
        )

    def submit(self, *arguments):
        """The real `ray job submit -- suremark ...`, still running."""
        command = [BIN / "ray", "job", "submit", "--", "suremark", *map(str, arguments)]
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, *arguments):
        with self.submit(*arguments) as job:
            try:
                return job.communicate(timeout=400)[0], job.returncode
            finally:
                job.kill()


@contextmanager
def ray_head(*options):
    with tempfile.TemporaryDirectory(prefix="suremark-", dir="/tmp", ignore_cleanup_errors=True) as home:
        environment, dashboard, metrics = private_environment(Path(home)), free_port(), free_port()
        environment["SUREMARK_SCORER_SECRET"] = "secret"
        environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
        command = [BIN / "ray", "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"]
        command += [
            f"--port={free_port()}",
            f"--dashboard-port={dashboard}",
            f"--dashboard-agent-listen-port={free_port()}",
        ]
        command += [
            f"--metrics-export-port={metrics}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            f"--temp-dir={home}",
            f"--object-store-memory={2**30}",
        ]
        process = subprocess.Popen(
            [*command, *options], env=environment, stdout=subprocess.DEVNULL, start_new_session=True
        )
        try:
            address = f"http://127.0.0.1:{dashboard}"
            head = RayHead(process, environment | {"RAY_ADDRESS": address}, metrics)
            eventually(lambda: answers(f"{address}/api/version", headers=head.headers), 120)
            yield head
        finally:
            end_session(process.pid)
            process.wait()
