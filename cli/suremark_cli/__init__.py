"""The command line. It alone joins the library, training and the services, and loads each only when it is needed."""

import signal
import sys
from typing import Annotated

import typer

from suremark.errors import SuremarkError
from suremark_cli import alerts, keys, models, serving
from suremark_cli.options import (
    EncodingOption,
    OutOption,
    PromoteOption,
    RuntimeOption,
    SetOption,
    StoreOption,
    choose_runtime,
    file_option,
)

app = typer.Typer(
    help="Score students' drawings and explanations, and defer the unsure ones to human raters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print variables, which hold student work
    rich_markup_mode=None,
)
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")
app.add_typer(alerts.app, name="alerts")

ItemFile = Annotated[str, typer.Argument(metavar="ITEM.yaml")]
Version = Annotated[int | None, typer.Option(min=1, max=2**31, metavar="N", help="By default, the live one.")]


def main() -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))  # so that partial files are removed
    try:
        app(prog_name="suremark")
    except SuremarkError as error:
        sys.exit(f"Error: {error}")


@app.command()
def demo(
    folder: Annotated[str, typer.Option(help="Where to keep its data, models and reports.")] = "demo",
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train two synthetic items, serve them, and score one mixed batch."""
    from suremark_cli.demo import run_demo

    run_demo(folder, seed)


@app.command()
def init(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Responses with their human scores.")],
    out: Annotated[str, typer.Option(metavar="ITEM.yaml")] = "item.yaml",
    encoding: EncodingOption = "utf-8",
) -> None:
    """Draft an item file from a table."""
    from suremark_cli.items import init_item

    init_item(table, out, encoding)


@app.command()
def check(item: ItemFile, overrides: SetOption = None, encoding: EncodingOption = "utf-8") -> None:
    """Show what training would see: counts, rare levels and problem rows."""
    from suremark.items import load_item
    from suremark_cli.items import check_item

    check_item(load_item(item, overrides or [], encoding))


@app.command()
def train(
    items: Annotated[list[str], typer.Argument(metavar="ITEM.yaml...")],
    overrides: SetOption = None,
    promote: PromoteOption = False,
    encoding: EncodingOption = "utf-8",
    store: StoreOption = None,
) -> None:
    """Train, validate and publish a new version of each item."""
    from suremark_cli.training import train_items

    train_items(items, overrides or [], encoding, promote, store)


@app.command()
def augment(
    item: ItemFile,
    method: Annotated[str, typer.Option(help="smote, ease, alp, substitute or llm.")],
    out: OutOption,
    overrides: SetOption = None,
    encoding: EncodingOption = "utf-8",
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Write synthetic rows for an item's rare levels, for an expert to review."""
    from suremark.items import load_item
    from suremark_cli.training import augment_item

    augment_item(load_item(item, overrides or [], encoding), method, out)


@app.command()
def score(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table of responses, or a folder of images.")],
    item: Annotated[str, typer.Option(metavar="ID")],
    out: OutOption,
    version: Version = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a scores file.")] = False,
    retry_seconds: Annotated[
        float, typer.Option(min=0, metavar="S", help="How long to wait for S3 or a scorer that stops answering.")
    ] = 60,
    encoding: EncodingOption = "utf-8",
    runtime: RuntimeOption = None,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Score there, with $SUREMARK_API_KEY.")
    ] = None,
    ca: Annotated[str | None, file_option("Trust the server's certificate if this signed it.")] = None,
    cert: Annotated[str | None, file_option("A client certificate, for mutual TLS.")] = None,
    cert_key: Annotated[str | None, file_option("Its private key.")] = None,
    plaintext: Annotated[bool, typer.Option("--plaintext", help="No TLS, as inside a service mesh.")] = False,
    store: StoreOption = None,
) -> None:
    """Score responses, and write one row for each. Run it again to finish a run that stopped."""
    from suremark.scoring.bulk import Request, Source
    from suremark.store import Store
    from suremark_cli.scoring import score_from_store, score_on_server

    choose_runtime(runtime, elsewhere=server)
    request = Request(Source(source, encoding), item, out, version, overwrite, retry_seconds)
    if server:
        from suremark.api.client import Client

        with Client(
            server,
            ca=ca,
            certificate=cert,
            certificate_key=cert_key,
            plaintext=plaintext or None,
            retry_seconds=retry_seconds,
        ) as client:
            score_on_server(client, request)
    else:
        score_from_store(Store(store), request)


@app.command()
def evaluate(
    scores: Annotated[str, typer.Argument(metavar="SCORES")],
    against: Annotated[str, typer.Option(metavar="LABELS", help="A table of human scores.")],
    item: Annotated[str, typer.Option(metavar="ITEM.yaml")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[str | None, typer.Option(metavar="FILE.html", help="Write the report.")] = None,
    gallery: Annotated[bool, typer.Option("--gallery", help="Show doubtful responses in the report.")] = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the labels, such as cp1252.")] = "utf-8",
    overrides: SetOption = None,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Compare a scores file with human scores."""
    from suremark.items import load_item
    from suremark_cli.evaluation import evaluate_scores

    evaluate_scores(load_item(item, overrides or []), scores, against, encoding, as_json, report, gallery)


@app.command()
def export(
    item: Annotated[str, typer.Argument(metavar="ID")],
    out: Annotated[str, typer.Option(metavar="FILE.onnx")],
    version: Version = None,
    store: StoreOption = None,
) -> None:
    """Write a version as a standalone ONNX graph."""
    from suremark.scoring.export import export
    from suremark.store import Store

    print(f"Wrote version {export(Store(store), item, version, out)} of {item} to {out}.")


@app.command()
def download(
    names: Annotated[list[str] | None, typer.Argument(metavar="[MODEL[@REVISION]...]")] = None,
    store: Annotated[str | None, typer.Option(help="Take the backbones of this store's promoted versions.")] = None,
) -> None:
    """Download backbones (by default, each kind's) and the safety screen's encoders, for machines with no internet."""
    from suremark_cli.backbones import download_backbones

    download_backbones(names or [], store)


app.command()(serving.serve)
