"""Find a backbone's weights, and tell whether they have changed."""

import hashlib
from collections.abc import Callable
from typing import Any

from torch import nn


def cached_first(load: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a hub loader without the network if it can be: by default they ask for updates on every load."""
    try:
        return load(*args, local_files_only=True, **options)
    except OSError:
        return load(*args, **options)


def fingerprint(network: nn.Module, extra: str = "") -> str:
    """Of the fp32 weights, whatever file held them and whatever the library calls each one."""
    digests = sorted(
        hashlib.sha256(weights.detach().contiguous().numpy().data).digest() for weights in network.parameters()
    )
    return hashlib.sha256(b"".join([*digests, extra.encode()])).hexdigest()
