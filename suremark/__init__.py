"""Score students' drawings and explanations, and defer the unsure ones to human raters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from suremark.client import Client
    from suremark.errors import SuremarkError
    from suremark.items import load_item
    from suremark.results import Response, Result
    from suremark.scorer import Scorer
    from suremark.store import Store

__all__ = ["Client", "Response", "Result", "Scorer", "Store", "SuremarkError", "load_item"]
_HOMES = dict(zip(__all__, ["client", "results", "results", "scorer", "store", "errors", "items"], strict=True))


def __getattr__(name: str) -> Any:
    """Import on first use, so that a client never loads torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'suremark' has no attribute {name!r}")
    return getattr(import_module(f"suremark.{_HOMES[name]}"), name)
