"""Options that several commands take."""

import os
from typing import Annotated, Literal

import typer

from suremark.errors import SuremarkError

StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="STORE", help="The model store. Default: $SUREMARK_STORE, or ./models.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the item file; dots nest.")
]
EncodingOption = Annotated[str, typer.Option(metavar="NAME", help="Of a text table, such as cp1252 or utf-16.")]
OutOption = Annotated[str, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file to write.")]
PromoteOption = Annotated[
    bool, typer.Option("--promote", help="Replace the live version, if this one passes its gates and is no worse.")
]
RuntimeOption = Annotated[Literal["torch", "onnx"] | None, typer.Option(help="Default: $SUREMARK_RUNTIME, or torch.")]


def file_option(meaning: str) -> object:
    return typer.Option(metavar="FILE", help=meaning)


def choose_runtime(runtime: str | None, elsewhere: str | None) -> None:
    """Through the environment, which the processes that hold the models inherit."""
    if runtime and elsewhere:
        raise SuremarkError(f"The models run at {elsewhere}, so set SUREMARK_RUNTIME there and leave out --runtime.")
    if runtime:
        os.environ["SUREMARK_RUNTIME"] = runtime
