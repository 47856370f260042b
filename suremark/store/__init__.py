"""The model store: each item's versions, and the history of which one is live."""

from suremark.store.manifest import Manifest
from suremark.store.versions import Store

__all__ = ["Manifest", "Store"]
