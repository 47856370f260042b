"""`suremark alerts`."""

from typing import Annotated

import typer

from suremark_cli.options import EncodingOption, StoreOption

app = typer.Typer(help="Teach the safety screen your own examples.", no_args_is_help=True, rich_markup_mode=None)

RESTART = "Scorers that are running take it up when they restart."


@app.command()
def train(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Examples, in columns `text` and `alert` (yes or no).")],
    encoding: EncodingOption = "utf-8",
    store: StoreOption = None,
) -> None:
    """Give a store the built-in safety screen with these examples added."""
    from suremark.store import Store
    from suremark_training.safety.extending import extend

    found = extend(Store(store), table, encoding)
    right, before = found.examples - len(found.wrong), found.examples - len(found.wrong_before)
    print(f"The store's screen gets {right} of {found.examples} examples right; the built-in one gets {before}.")
    if found.wrong:
        print(f"It is still wrong on these rows: {', '.join(map(str, found.wrong))}.")
    print(RESTART)


@app.command()
def reset(store: StoreOption = None) -> None:
    """Go back to the built-in safety screen."""
    from suremark.store import Store
    from suremark.store.safety import choose_screen

    choose_screen(Store(store), None)
    print(f"The store now uses the built-in screen. {RESTART}")
