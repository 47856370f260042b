"""The command line. It alone joins the library, training and the services, and loads each only when it is needed."""

import signal
import sys
from typing import Annotated

import typer

from suremark.cli import models
from suremark.cli.options import SetOption, StoreOption
from suremark.errors import SuremarkError

app = typer.Typer(
    help="Score students' drawings and explanations, and defer the unsure ones to human raters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print variables, which hold student work
    rich_markup_mode=None,
)
app.add_typer(models.app, name="models")

ItemFile = Annotated[str, typer.Argument(metavar="ITEM.yaml")]
Out = Annotated[str, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file to write.")]


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that partial files are removed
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
    from suremark.cli.demo import run_demo

    run_demo(folder, seed)


@app.command()
def train(
    items: Annotated[list[str], typer.Argument(metavar="ITEM.yaml...")],
    overrides: SetOption = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Replace the live version, if this one is fit to.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Train, validate and publish a new version of each item."""
    from suremark.cli.training import train_items

    train_items(items, overrides or [], promote, store)


@app.command()
def augment(
    item: ItemFile,
    method: Annotated[str, typer.Option(help="smote, ease, alp, substitute or llm.")],
    out: Out,
    overrides: SetOption = None,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Write synthetic rows for an item's rare levels, for an expert to review."""
    from suremark.cli.training import augment_item

    augment_item(item, overrides or [], method, out)


@app.command()
def score(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table of responses, or a folder of images.")],
    item: Annotated[str, typer.Option(metavar="ID")],
    out: Out,
    version: Annotated[int | None, typer.Option(min=1, max=2**31, help="By default, the live one.")] = None,
    server: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Score there, not in this process.")] = None,
    store: StoreOption = None,
) -> None:
    """Score responses, and write one row for each."""
    from suremark.cli.scoring import score_responses

    score_responses(source, item, out, version, server, store)


@app.command()
def evaluate(
    scores: Annotated[str, typer.Argument(metavar="SCORES")],
    against: Annotated[str, typer.Option(metavar="LABELS", help="A table of human scores.")],
    item: Annotated[str, typer.Option(metavar="ITEM.yaml")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[str | None, typer.Option(metavar="FILE.html", help="Write the report.")] = None,
    gallery: Annotated[bool, typer.Option("--gallery", help="Show doubtful responses in the report.")] = False,
    overrides: SetOption = None,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Compare a scores file with human scores."""
    from suremark.cli.evaluation import evaluate_scores

    evaluate_scores(scores, against, item, overrides or [], as_json, report, gallery)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="For gRPC; 0 takes a free one.")] = 50051,
    metrics_port: Annotated[int, typer.Option(min=0, max=65535, help="For Prometheus.")] = 9464,
    store: StoreOption = None,
) -> None:
    """Serve the store's live versions over gRPC, on a local Ray."""
    from suremark.store import Store
    from suremark_services import server

    def ready(address: str, metrics: str) -> None:
        print(f"SERVING on {address}, with metrics at http://{metrics}/metrics", flush=True)

    print("Starting Ray and loading the live versions...", file=sys.stderr)
    server.serve(Store(store), port, metrics_port, ready)
