"""Run the router in front of a local Ray, from start to a clean stop."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from suremark import wire
from suremark.errors import SuremarkError
from suremark.store import Store
from suremark.v1.scoring_pb2_grpc import add_ScoringServicer_to_server
from suremark_services.catalog import Catalog
from suremark_services.local_ray import local_ray
from suremark_services.metrics import Metrics
from suremark_services.router import Router
from suremark_services.scorers import KINDS, Scorers

HOST = "127.0.0.1"
SERVICE = "suremark.v1.Scoring"
REFRESH_SECONDS = 1
DRAIN_SECONDS = 20

Status = health_pb2.HealthCheckResponse
# Called once, when the service can score, with the addresses of the router and of its metrics.
Ready = Callable[[str, str], None]


def serve(store: Store, port: int, metrics_port: int, ready: Ready) -> None:
    """Serve until SIGINT or SIGTERM. Port 0 takes a free one."""

    async def until_signalled() -> None:
        task = asyncio.create_task(_serve(store, port, metrics_port, ready))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A second signal must not cut the clean-up short.
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_signalled())


async def _follow(router: Router, store: Store) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        router.catalog = await asyncio.to_thread(router.catalog.refreshed, store)


async def _serve(store: Store, port: int, metrics_port: int, ready: Ready) -> None:
    store.items()  # a store that cannot be read fails now, with its cause
    # Without so_reuseport, a second service on the same port would silently take half the calls.
    server = grpc.aio.server(options=[*wire.CHANNEL_OPTIONS, ("grpc.so_reuseport", 0)])
    metrics = Metrics()
    try:
        port = server.add_insecure_port(f"{HOST}:{port}")
    except RuntimeError:
        raise SuremarkError(f"Cannot listen on port {port}. Choose another with --port.") from None
    try:
        exporter, _ = start_http_server(metrics_port, HOST, metrics.registry)
    except OSError:
        raise SuremarkError(f"Cannot listen on port {metrics_port}. Choose another with --metrics-port.") from None

    async with AsyncExitStack() as stack:
        stack.callback(exporter.shutdown)
        ray = await stack.enter_async_context(local_ray(store.location))
        scorers = Scorers(ray.address, ray.secret)
        stack.push_async_callback(scorers.close)
        router, checks = Router(Catalog().refreshed(store), scorers, metrics), health.aio.HealthServicer()
        await checks.set("", Status.NOT_SERVING)
        add_ScoringServicer_to_server(router, server)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        await server.start()
        stack.push_async_callback(server.stop, DRAIN_SECONDS)
        stack.push_async_callback(checks.enter_graceful_shutdown)
        stack.callback(asyncio.create_task(_follow(router, store)).cancel)

        announced = False
        while ray.process.returncode is None:
            serving = all(await asyncio.gather(*map(scorers.answers, KINDS)))
            for name in ("", SERVICE):
                await checks.set(name, Status.SERVING if serving else Status.NOT_SERVING)
            if serving and not announced:
                ready(f"{HOST}:{port}", f"{HOST}:{exporter.server_port}")
                announced = True
            await asyncio.sleep(REFRESH_SECONDS)
        raise SuremarkError("Ray has stopped. Check the machine's free memory, and start the service again.")
