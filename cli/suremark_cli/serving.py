"""`suremark serve`."""

import sys
from typing import Annotated, Literal

import typer

from suremark_cli.options import RuntimeOption, StoreOption, choose_runtime, file_option


def _port(meaning: str) -> object:
    return typer.Option(min=0, max=65535, metavar="PORT", help=meaning)


def serve(
    port: Annotated[int, _port("For gRPC; 0 takes a free one.")] = 50051,
    metrics_port: Annotated[int, _port("For Prometheus.")] = 9464,
    health_port: Annotated[int | None, _port("For probes: health alone, without TLS.")] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs TLS and keys.")] = "127.0.0.1",
    tls_cert: Annotated[str | None, file_option("The router's certificate chain, in PEM.")] = None,
    tls_key: Annotated[str | None, file_option("Its private key.")] = None,
    client_ca: Annotated[str | None, file_option("Require client certificates that this signed.")] = None,
    keys: Annotated[str | None, file_option("Require a key from this file; see `suremark keys`.")] = None,
    behind_mesh: Annotated[bool, typer.Option("--behind-mesh", help="A mesh provides TLS and keys.")] = False,
    scorers: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray Serve; start none.")] = None,
    queue_messages: Annotated[int, typer.Option(min=1, help="The most that wait in each lane.")] = 256,
    queue_megabytes: Annotated[int, typer.Option(min=1, help="The most that wait in each lane.")] = 512,
    chunks_in_flight: Annotated[int, typer.Option(min=1, help="About 3 for each replica.")] = 3,
    down_seconds: Annotated[int, typer.Option(min=1, help="How long to wait for a lost scorer.")] = 60,
    log_level: Literal["info", "warning", "error"] = "info",
    runtime: RuntimeOption = None,
    store: StoreOption = None,
) -> None:
    """Serve the store's live versions over gRPC."""
    from suremark.store import Store
    from suremark_services.logs import log_as_json
    from suremark_services.router import server
    from suremark_services.router.lanes import Bounds
    from suremark_services.router.tls import Tls

    def ready(address: str, metrics: str) -> None:
        print(f"SERVING on {address}, with metrics at http://{metrics}/metrics", flush=True)

    settings = server.Settings(
        store=Store(store),
        host=host,
        port=port,
        metrics_port=metrics_port,
        health_port=health_port,
        tls=Tls.of(tls_cert, tls_key, client_ca),
        keys=keys,
        behind_mesh=behind_mesh,
        scorers=scorers,
        bounds=Bounds(queue_messages, queue_megabytes, chunks_in_flight),
        down_seconds=down_seconds,
    )
    choose_runtime(runtime, elsewhere=scorers)
    log_as_json(log_level)
    if not scorers:
        print("Starting Ray and loading the live versions...", file=sys.stderr)
    server.serve(settings, ready)
