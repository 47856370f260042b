"""Options that several commands take."""

from typing import Annotated

import typer

StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="STORE", help="The model store. Default: $SUREMARK_STORE, or ./models.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the item file; dots nest.")
]
