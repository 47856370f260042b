"""`suremark models`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from suremark.errors import NeedsUpgrade, SuremarkError, Unreachable
from suremark_cli.options import StoreOption

if TYPE_CHECKING:
    from suremark.store import Manifest, Store

app = typer.Typer(help="List, show, promote and roll back versions.", no_args_is_help=True, rich_markup_mode=None)

ItemId = Annotated[str, typer.Argument(metavar="ID")]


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
        print(f"{entry.at:%Y-%m-%d %H:%M} UTC: {entry.action} to version {entry.version}{' (forced)' * entry.forced}")
    print(f"Version {version} is {'live' if version == opened.live(item) else 'not live'}.")


@app.command()
def promote(
    context: typer.Context,
    item: ItemId,
    version: Annotated[int, typer.Argument(metavar="N")],
    force: Annotated[bool, typer.Option("--force", help="Even though it failed a gate. This is recorded.")] = False,
    store: StoreOption = None,
) -> None:
    """Make a version the live one."""
    _open(context, store).promote(item, version, force=force)
    print(f"Version {version} of {item} is live.")


@app.command()
def rollback(context: typer.Context, item: ItemId, store: StoreOption = None) -> None:
    """Go back to the version that was live before."""
    print(f"Version {_open(context, store).rollback(item)} of {item} is live.")


def _facts(manifest: "Manifest") -> tuple[str, ...]:
    gates = "failed" if manifest.blockers else "passed"
    return manifest.item.kind, f"{manifest.created:%Y-%m-%d %H:%M}", gates, f"{manifest.expected.deferral_rate:.0%}"


def _open(context: typer.Context, location: str | None) -> "Store":
    from suremark.store import Store

    return Store(location or context.obj)
