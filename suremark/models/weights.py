"""Find a backbone's weights, and tell whether they have changed."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from huggingface_hub import constants, try_to_load_from_cache
from torch import nn

# With telemetry on, the hub's client makes requests of its own.
constants.HF_HUB_DISABLE_TELEMETRY = True


def cached_first(load: Callable[..., Any], name: str, **options: Any) -> Any:
    """Load a hub model from its folder in the cache. Given its name, loaders go online even when told not to."""
    config = None if os.path.isdir(name) else try_to_load_from_cache(name, "config.json")
    if isinstance(config, str):
        with suppress(OSError):  # only part of it has been downloaded
            return load(os.path.dirname(config), **options)
    return load(name, **options)


def fingerprint(network: nn.Module, extra: str = "") -> str:
    """Of the fp32 weights, whatever file held them and whatever the library calls each one."""
    digests = sorted(
        hashlib.sha256(weights.detach().contiguous().numpy().data).digest() for weights in network.parameters()
    )
    return hashlib.sha256(b"".join([*digests, extra.encode()])).hexdigest()
