"""Start a Ray on this machine that contacts nothing outside it, and end every process of it afterwards."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from suremark.errors import SuremarkError
from suremark_services.protocol import SECRET_VARIABLE

STOP_SECONDS = 10


@dataclass(frozen=True)
class LocalRay:
    address: str  # of Serve's gRPC proxy
    secret: str
    process: asyncio.subprocess.Process


def private_environment(home: Path) -> dict[str, str]:
    """Ray's head probes cloud metadata addresses unless its HOME holds a bootstrap file, so it gets its own HOME."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    if (aws := Path.home() / ".aws").exists():  # its settings, and its cached sign-ins
        (home / ".aws").symlink_to(aws)
    defaults = {"XDG_CACHE_HOME": str(Path.home() / ".cache"), "PYTHONUSERBASE": str(Path.home() / ".local")}
    # The two scorers share these cores. At OpenMP's default, each one's idle threads spin and starve the other.
    defaults["GOMP_SPINCOUNT"] = "1000"
    defaults["RAY_worker_niceness"] = "5"  # at Ray's 15, bulk work has little room left in which to give way
    private = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # some paths report even when disabled
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps 127.0.0.1 from being rewritten to the LAN address
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    return {**defaults, **os.environ, **private}


@asynccontextmanager
async def local_ray(store: str) -> AsyncIterator[LocalRay]:
    """Yields once the scorers have loaded the live versions."""
    # Ray puts sockets here, whose paths must be short; the user's TMPDIR may not be. It opens its own folder to
    # everyone, so that lies inside this private one.
    with tempfile.TemporaryDirectory(prefix="suremark-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        secret, log = secrets.token_hex(32), Path(scratch, "head.log")
        reading, writing = os.pipe()
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "suremark_services.local.head", store, str(writing), f"{scratch}/ray"),
                env=private_environment(Path(scratch)) | {SECRET_VARIABLE: secret},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[writing],
                start_new_session=True,  # Ctrl-C reaches the router alone, which then stops things in order
            )
        os.close(writing)
        try:
            line = await _read_line(reading)
            if not line:
                raise SuremarkError(f"Ray did not start. The end of its log:\n{log.read_text()[-2000:]}")
            started = json.loads(line)
            if started["problems"]:
                raise SuremarkError("\n".join(["The service cannot score.", *started["problems"]]))
            yield LocalRay(started["address"], secret, process)
        finally:
            await _stop(process)


async def _read_line(descriptor: int) -> bytes:
    reader = asyncio.StreamReader(limit=2**24)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(descriptor, "rb")
    )
    try:
        return await reader.readline()
    finally:
        transport.close()


async def _stop(process: asyncio.subprocess.Process) -> None:
    """Ask the head to stop, then end whatever is left of the session that was started for it."""
    with suppress(ProcessLookupError):
        process.terminate()
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), STOP_SECONDS)
    await asyncio.to_thread(end_session, process.pid)
    await process.wait()


def end_session(leader: int) -> None:
    """Kill the processes of the session that was started for `leader`, and no others."""
    while left := [p for p in psutil.process_iter() if _runs_in_session(p, leader)]:
        for member in left:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        time.sleep(0.05)


def _runs_in_session(process: psutil.Process, session: int) -> bool:
    try:
        return os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
