"""Score students' drawings and explanations, and defer the unsure ones to human raters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from suremark.api.client import Client
    from suremark.errors import SuremarkError
    from suremark.items import load_item
    from suremark.results import Decision, Reason, Response, Result
    from suremark.scoring.scorer import Scorer
    from suremark.store import Store

__all__ = ["Client", "Decision", "Reason", "Response", "Result", "Scorer", "Store", "SuremarkError", "load_item"]
_MODULES = {
    "Client": "api.client",
    "Decision": "results",
    "Reason": "results",
    "Response": "results",
    "Result": "results",
    "Scorer": "scoring.scorer",
    "Store": "store",
    "SuremarkError": "errors",
    "load_item": "items",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a client never loads torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'suremark' has no attribute {name!r}")
    return getattr(import_module(f"suremark.{_MODULES[name]}"), name)
