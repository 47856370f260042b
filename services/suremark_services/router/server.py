"""Run the router, from start to a clean stop, in front of a local Ray or of scorers that run elsewhere."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from prometheus_client import start_http_server

from suremark.api import wire
from suremark.errors import SuremarkError
from suremark.kinds import KINDS
from suremark.limits import MAX_BATCH_BYTES
from suremark.store import Store
from suremark.threads import take_short_turns
from suremark_services.local.launcher import local_ray
from suremark_services.logs import where
from suremark_services.protocol import SECRET_VARIABLE
from suremark_services.router.access import Keys
from suremark_services.router.calls import LONGEST_QUESTION, Calls
from suremark_services.router.dispatch import Dispatcher
from suremark_services.router.lanes import Bounds, Lanes
from suremark_services.router.memory import guard_memory
from suremark_services.router.metrics import Metrics
from suremark_services.router.public import health_handler, reflection_handler
from suremark_services.router.rollout import Rollout
from suremark_services.router.scoring import SERVICE, Router
from suremark_services.router.tls import Tls
from suremark_services.router.upstream import Proxy, ScorerConnection

REVIEW_SECONDS = 1
DRAIN_SECONDS = 600
MOST_CALLS = 8_192  # of all callers together
ASKS_A_CHUNK = 3  # with 3 chunks in flight for each replica, one replica in 8,000 misses a call to load a version
SERVER_OPTIONS = {
    "grpc.so_reuseport": 0,  # or a second service on the same port would silently take half the calls
    "grpc.keepalive_time_ms": 60_000,  # frees what a caller who has vanished was holding
    "grpc.http2.max_pings_without_data": 0,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 500 * wire.SILENCE_SECONDS,  # that callers must leave
    "grpc.max_connection_age_ms": 300_000,  # so that new routers get traffic; calls in flight are left to finish
}
LIVENESS = "liveness"  # a health check that passes for as long as the router runs

Status = health_pb2.HealthCheckResponse
# Called once, when the service can score, with the addresses of the router and of its metrics.
Ready = Callable[[str, str], None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `suremark serve`, which has their defaults."""

    store: Store
    host: str
    port: int  # 0 takes a free one
    metrics_port: int
    health_port: int | None  # health alone, in plaintext: Kubernetes' gRPC probes speak no TLS
    tls: Tls | None
    keys: str | None
    behind_mesh: bool
    scorers: str | None  # the address of Serve's gRPC proxy; without one, a local Ray is started
    bounds: Bounds
    down_seconds: float  # of silence from a scorer, after which its responses fail at once

    def __post_init__(self) -> None:
        if not (wire.is_loopback(self.host) or self.behind_mesh or (self.tls and self.keys)):
            raise SuremarkError(
                f"To listen on {self.host}, the router needs TLS and API keys. Give --tls-cert, --tls-key and --keys, "
                "or --behind-mesh if a service mesh provides both."
            )
        if self.scorers and not os.environ.get(SECRET_VARIABLE):
            raise SuremarkError(f"--scorers needs the secret that they were started with. Set {SECRET_VARIABLE}.")

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def serve(settings: Settings, ready: Ready) -> None:
    """Serve until SIGINT or SIGTERM, then finish the calls in flight. A second signal cuts those short."""

    async def until_signalled() -> None:
        hurry = asyncio.Event()
        task = asyncio.create_task(run(settings, ready, hurry))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: hurry.set() if task.cancelling() else task.cancel()
            )
        with suppress(asyncio.CancelledError):
            await task

    take_short_turns()
    try:
        asyncio.run(until_signalled())
    except ExceptionGroup as group:
        cause: BaseException = group
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        message = str(cause) if isinstance(cause, SuremarkError) else f"The router failed: {where(cause)}."
        raise SuremarkError(message) from None


async def run(settings: Settings, ready: Ready, hurry: asyncio.Event) -> None:
    """Serve until cancelled."""
    store, keys = settings.store, Keys(settings.keys) if settings.keys else None
    store.items()  # a store that cannot be read fails now, with its cause
    # There is room to refuse a batch that is a little too large in our own words.
    server, port = _listening(settings, settings.port, "--port", MAX_BATCH_BYTES + 2**23, settings.tls)
    probes = None
    if settings.health_port is not None:
        probes, _ = _listening(settings, settings.health_port, "--health-port", LONGEST_QUESTION)

    async with AsyncExitStack() as stack:
        lanes, proxy = Lanes(settings.bounds), Proxy()
        scorers = {kind: ScorerConnection(proxy, name, settings.down_seconds) for name, kind in KINDS.items()}
        metrics = Metrics(lanes, scorers.values())
        try:
            exporter, _ = start_http_server(settings.metrics_port, settings.host, metrics.registry)
        except OSError:
            raise _cannot_listen(settings, settings.metrics_port, "--metrics-port") from None
        stack.callback(exporter.shutdown)

        ray = None if settings.scorers else await stack.enter_async_context(local_ray(store.location))
        address, secret = (ray.address, ray.secret) if ray else (settings.scorers or "", os.environ[SECRET_VARIABLE])
        await stack.enter_async_context(proxy.connect(address, secret))
        rollout = Rollout(store, scorers, ASKS_A_CHUNK * settings.bounds.chunks_in_flight, metrics)
        calls = Calls(keys, settings.bounds, metrics)
        router = Router(lambda: rollout.served, Dispatcher(lanes, scorers, metrics), calls)

        # If one of these tasks fails, the group stops the router, so that it never serves on without it.
        background = await stack.enter_async_context(asyncio.TaskGroup())
        watching = [scorer.watch(1) for scorer in scorers.values()]
        for work in (rollout.follow(), _review(calls, keys), guard_memory(calls), proxy.keep_talking(), *watching):
            stack.callback(background.create_task(work).cancel)

        checks = health.aio.HealthServicer()
        await checks.set("", Status.NOT_SERVING)
        await checks.set(LIVENESS, Status.SERVING)
        public = [health_handler(calls, checks), reflection_handler(calls, SERVICE)]
        server.add_generic_rpc_handlers([router.handler(), *public])
        if probes:
            health_pb2_grpc.add_HealthServicer_to_server(checks, probes)
        for listener in filter(None, (probes, server)):
            await listener.start()
            stack.push_async_callback(listener.stop, 1)
        stack.push_async_callback(_drain, server, router, checks, hurry)

        announced = False
        while ray is None or ray.process.returncode is None:
            up = {scorer.name: scorer.up for scorer in scorers.values()}
            for name, serving in (up | dict.fromkeys(("", SERVICE), any(up.values()))).items():
                await checks.set(name, Status.SERVING if serving else Status.NOT_SERVING)
            if all(up.values()) and not announced:
                ready(settings.address(port), settings.address(exporter.server_port))
                announced = True
            await asyncio.sleep(0.2)
        raise SuremarkError("Ray has stopped. Check the machine's free memory, and start the service again.")


def _listening(
    settings: Settings, port: int, option: str, largest_message: int, tls: Tls | None = None
) -> tuple[grpc.aio.Server, int]:
    options = [*SERVER_OPTIONS.items(), ("grpc.max_receive_message_length", largest_message)]
    server, address = grpc.aio.server(options=options, maximum_concurrent_rpcs=MOST_CALLS), settings.address(port)
    try:
        return server, server.add_secure_port(address, tls.credentials()) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise _cannot_listen(settings, port, option) from None


def _cannot_listen(settings: Settings, port: int, option: str) -> SuremarkError:
    return SuremarkError(f"Cannot listen on {settings.address(port)}. Choose another with {option} or --host.")


async def _review(calls: Calls, keys: Keys | None) -> None:
    while True:
        await asyncio.sleep(REVIEW_SECONDS)
        if keys:
            await asyncio.to_thread(keys.refresh)
        calls.review()


async def _drain(
    server: grpc.aio.Server, router: Router, checks: health.aio.HealthServicer, hurry: asyncio.Event
) -> None:
    for name in ("", SERVICE, *KINDS):
        await checks.set(name, Status.NOT_SERVING)
    stopping = asyncio.create_task(server.stop(DRAIN_SECONDS))  # new calls are refused from here on
    async with asyncio.TaskGroup() as group:
        waits = [group.create_task(router.drain()), group.create_task(hurry.wait())]
        await asyncio.wait([stopping, *waits], return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
    await server.stop(1)
    await stopping
