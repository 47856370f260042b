"""A connection that goes silent, and a router that freezes. load.py runs these."""

import asyncio
import os
import signal
import sys
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from suremark import Client, Response, Store, SuremarkError
from suremark_cli.background import running_service
from suremark_services.local.launcher import local_ray
from suremark_services.protocol import SECRET_VARIABLE

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Relay

CONNECTIONS, BEFORE_SECONDS, AFTER_SECONDS, CALL_SIZE = 4, 20, 60, 40
RETRY_SECONDS = 10


def silent_connection(store: Store, texts: list[Response]) -> None:
    """One of the router's connections to Serve stops passing anything, and stays open."""

    def trial(proxy: str) -> None:
        with ExitStack() as stack:
            relays = [stack.enter_context(Relay(int(proxy.rpartition(":")[2]))) for _ in range(CONNECTIONS)]
            scorers = "ipv4:" + ",".join(relay.address for relay in relays)
            service = stack.enter_context(running_service(store.location, "--scorers", scorers))
            client = stack.enter_context(Client(service.address))
            usual = np.mean(calls(client, BEFORE_SECONDS)[1:])
            relays[0].silence()
            took = calls(client, AFTER_SECONDS)
        lost = sum(took) - usual * len(took)
        print(f"One silent connection of {CONNECTIONS} cost {lost:.0f} s. The slowest call took {max(took):.0f} s.\n")

    def calls(client: Client, seconds: float) -> list[float]:
        took: list[float] = []
        while sum(took) < seconds:
            started = time.perf_counter()
            assert all(result.decision != "error" for result in client.score(texts[:CALL_SIZE]))
            took.append(time.perf_counter() - started)
        return took

    async def with_ray() -> None:
        async with local_ray(store.location) as ray:
            os.environ[SECRET_VARIABLE] = ray.secret
            await asyncio.to_thread(trial, ray.address)

    asyncio.run(with_ray())


def frozen_router(store: Store, texts: list[Response]) -> None:
    with running_service(store.location) as service, Client(service.address, retry_seconds=RETRY_SECONDS) as client:
        results = client.stream(islice(cycle(texts), 100_000))
        next(results)
        service.process.send_signal(signal.SIGSTOP)
        started = time.perf_counter()
        try:
            print(f"The frozen router answered all {1 + sum(1 for _ in results)} responses.\n")
        except SuremarkError:
            took = time.perf_counter() - started
            print(f"With retry_seconds={RETRY_SECONDS}, a frozen router gave an error after {took:.0f} s.\n")
        finally:
            service.process.send_signal(signal.SIGCONT)
