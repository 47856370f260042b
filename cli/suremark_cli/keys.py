"""`suremark keys`."""

import sys
from typing import Annotated

import typer

app = typer.Typer(help="Add, list and revoke vendors' API keys.", no_args_is_help=True, rich_markup_mode=None)

Vendor = Annotated[str, typer.Argument(metavar="VENDOR")]
File = Annotated[str, typer.Option("--keys", metavar="FILE", help="The file that `suremark serve --keys` reads.")]


@app.command()
def add(
    vendor: Vendor,
    file: File = "keys.yaml",
    items: Annotated[list[str] | None, typer.Option("--item", metavar="ID", help="May be repeated.")] = None,
    all_items: Annotated[bool, typer.Option("--all-items", help="Every item, now and later.")] = False,
) -> None:
    """Make a key and print it. Only its hash is kept. By default it covers what the vendor's newest key does."""
    from suremark_services.router.access import add_key

    key, entry = add_key(file, vendor, items or [], all_items)
    print(key)
    print(f"Give this key to {vendor}. It cannot be shown again. Its items: {_listed(entry.items)}.", file=sys.stderr)


@app.command("list")
def list_keys(file: File = "keys.yaml") -> None:
    """List the keys, oldest first."""
    from suremark_cli.display import print_table
    from suremark_services.router.access import read_keys

    rows = [(k.vendor, k.sha256[:12], _listed(k.items)) for k in read_keys(file)]
    print_table(("vendor", "sha256", "items"), rows)


@app.command()
def revoke(
    vendor: Vendor,
    file: File = "keys.yaml",
    keep_newest: Annotated[bool, typer.Option("--keep-newest", help="To finish changing a key.")] = False,
) -> None:
    """Remove a vendor's keys."""
    from suremark_services.router.access import revoke_keys

    print(f"Revoked {revoke_keys(file, vendor, keep_newest)} key(s) of {vendor}.")


def _listed(items: list[str] | str) -> str:
    return items if isinstance(items, str) else ", ".join(items)
