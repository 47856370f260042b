"""`suremark models`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from suremark.errors import NeedsUpgrade, SuremarkError, Unreachable
from suremark_cli.options import EncodingOption, OutOption, PromoteOption, StoreOption

if TYPE_CHECKING:
    from suremark.store import Manifest, Store

app = typer.Typer(
    help="List, show, revise, promote, roll back and retire versions.", no_args_is_help=True, rich_markup_mode=None
)

ItemId = Annotated[str, typer.Argument(metavar="ID")]
Number = Annotated[int, typer.Argument(metavar="N")]
ReasonOption = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. This is recorded.")]


@app.callback()
def options(context: typer.Context, store: StoreOption = None) -> None:
    context.obj = store


@app.command("list")
def list_versions(context: typer.Context, store: StoreOption = None) -> None:
    """List every version of every item."""
    from suremark_cli.display import print_table

    opened, rows = _open(context, store), []
    for item in opened.items():
        live = opened.live(item)
        for version in opened.versions(item):
            try:
                facts = _facts(opened.manifest(item, version))
            except Unreachable:
                raise
            except SuremarkError as error:  # one version that cannot be read hides no other
                facts = ("needs an upgrade" if isinstance(error, NeedsUpgrade) else "damaged",)
                print(error, file=sys.stderr)
            rows.append((item, version, "live" * (version == live), *facts))
    if rows:
        print_table(("item", "version", "status", "kind", "trained (UTC)", "gates", "deferred"), rows)
    else:
        print(f"{opened.location} holds no versions. Run `suremark train`, or name another store with --store.")


@app.command()
def show(
    context: typer.Context,
    item: ItemId,
    version: Annotated[int | None, typer.Argument(metavar="[N]", help="Default: the live one, or the latest.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole manifest.")] = False,
    store: StoreOption = None,
) -> None:
    """Show a version's validation results, and the item's promotions."""
    from suremark_cli.display import print_version

    opened = _open(context, store)
    if version is None:
        version = opened.live(item) or max(opened.versions(item), default=None)
    manifest = opened.manifest(item, version)
    if as_json:
        print(manifest.model_dump_json(indent=1))
        return
    print_version(manifest, opened)
    for entry in opened.history(item):
        details = " (forced)" * entry.forced + (f" by {entry.by}" if entry.by else "")
        reason = f": {entry.reason!r}" if entry.reason else ""
        action = entry.action if entry.action == "retire" else f"{entry.action} to"
        print(f"{entry.at:%Y-%m-%d %H:%M} UTC: {action} version {entry.version}{details}{reason}")
    print(f"Version {version} is {'live' if version == opened.live(item) else 'not live'}.")


@app.command()
def revise(
    context: typer.Context,
    item: ItemId,
    version: Number,
    overrides: Annotated[
        list[str],
        typer.Option("--set", metavar="KEY=VALUE", help="deferral, gates, alerts, read_behind or progression."),
    ],
    promote: PromoteOption = False,
    store: StoreOption = None,
) -> None:
    """Publish a new version with the same weights and another policy."""
    from suremark.store.promotion import status
    from suremark_cli.display import print_version
    from suremark_training.revise import revise

    opened = _open(context, store)
    manifest = revise(opened, item, version, overrides, promote=promote)
    print_version(manifest, opened)
    print(status(manifest, opened.live(item)))


@app.command()
def predictions(
    context: typer.Context,
    item: ItemId,
    version: Number,
    out: OutOption,
    tables: Annotated[
        list[str] | None,
        typer.Option("--ids", metavar="TABLE", help="Take the ids from this table. Default: the item's own."),
    ] = None,
    encoding: EncodingOption = "utf-8",
    store: StoreOption = None,
) -> None:
    """Write the held-out predictions and labels behind a version's report."""
    from suremark_training.validation.predictions import write_predictions

    opened = _open(context, store)
    rows, named = write_predictions(opened, opened.manifest(item, version), out, tables or [], encoding)
    print(f"Wrote {rows} rows to {out}.")
    if named < rows:
        print(f"{rows - named} of them have only a hashed id. Name a table that has their ids with --ids.")


@app.command()
def promote(
    context: typer.Context,
    item: ItemId,
    version: Number,
    force: Annotated[bool, typer.Option("--force", help="Even though it failed a gate. This is recorded.")] = False,
    reason: ReasonOption = None,
    store: StoreOption = None,
) -> None:
    """Make a version the live one."""
    _open(context, store).promote(item, version, force=force, reason=reason)
    if force and not reason:
        print("No reason is on record for this. Give one with --reason next time.", file=sys.stderr)
    print(f"Version {version} of {item} is live.")


@app.command()
def rollback(context: typer.Context, item: ItemId, store: StoreOption = None) -> None:
    """Go back to the version that was live before."""
    print(f"Version {_open(context, store).rollback(item)} of {item} is live.")


@app.command()
def retire(context: typer.Context, item: ItemId, reason: ReasonOption = None, store: StoreOption = None) -> None:
    """Withdraw an item from the service. Its versions stay in the store."""
    _open(context, store).retire(item, reason)
    print(f"{item} is retired. To undo this: suremark models rollback {item}")


def _facts(manifest: "Manifest") -> tuple[str, ...]:
    from suremark.store.promotion import gates_passed

    created, deferred = f"{manifest.created:%Y-%m-%d %H:%M}", f"{manifest.expected.deferral_rate:.0%}"
    return manifest.item.kind, created, gates_passed(manifest), deferred


def _open(context: typer.Context, location: str | None) -> "Store":
    from suremark.store import Store

    return Store(location or context.obj)
