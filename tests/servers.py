"""A real S3 server and a real Ray head, on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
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


class Relay:
    """Passes loopback connections on to a port. Once silenced, those that are open pass nothing, and stay open."""

    def __init__(self, port):
        self._target, self._listener = ("127.0.0.1", port), socket.create_server(("127.0.0.1", 0))
        self._sockets, self._silenced = [], set()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for one in (self._listener, *self._sockets):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def silence(self):
        self._silenced.update(self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets += (ends := [self._listener.accept()[0], socket.create_connection(self._target)])
                for source, sink in (ends, ends[::-1]):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                if source not in self._silenced:
                    sink.sendall(data)
            if source not in self._silenced:
                sink.shutdown(socket.SHUT_WR)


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
