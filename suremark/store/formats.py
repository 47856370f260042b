"""Read what any release stored: migrate an older format, and tell a newer one from damage."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from suremark.errors import Damaged, NeedsUpgrade
from suremark.kinds import KINDS
from suremark.store.manifest import FORMAT, Manifest, Outcome

# pydantic's names for a key, and for a value of a fixed set, that this release does not have.
UNKNOWN = {"extra_forbidden", "literal_error", "enum"}


def read_manifest(data: bytes, name: str) -> Manifest:
    """`name` says which version this is, for errors."""
    with explained(f"The manifest of {name}"):
        fields = json.loads(data)
        if fields["format"] > FORMAT:
            raise _needs_upgrade(f"The manifest of {name}", f"format {fields['format']}")
        return Manifest.model_validate(from_format_1(fields) if fields["format"] == 1 else fields)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn a failure to understand a stored record into advice."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        faults = error.errors() if isinstance(error, ValidationError) else []
        if unknown := [".".join(map(str, fault["loc"])) for fault in faults if fault["type"] in UNKNOWN]:
            raise _needs_upgrade(what, ", ".join(unknown)) from None
        raise Damaged(f"{what} is damaged. Restore it from a backup, or train again.") from None


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept the whole item file under `item`, no held-out predictions, and no revision of the backbone."""
    old, item, validation = dict(old), dict(old["item"]), dict(old["validation"])

    def take(source: dict[str, Any], *keys: str) -> dict[str, Any]:
        return {key: source.pop(key) for key in keys}

    policy = take(item, "deferral", "gates", "alerts", "read_behind", "progression")
    model = take(item, "backbone", "views", "eta", "early_stopping", "skip_blank")
    model |= {"fingerprint": old.pop("backbone_fingerprint"), "cuts": old.pop("cuts")}
    if item["kind"] in KINDS and not KINDS[item["kind"]].has_views:
        model["views"] = 1
    training = old["training"] | take(old, "data_sha256", "libraries") | {"tables": item.pop("data")}
    training["settings"] = take(item, "folds", "seed", "training", "starter", "augmentation", "synthetic", "llm")

    level_shares = {}
    for name, trait in validation["traits"].items():
        given = [sum(column) for column in zip(*trait["accepted"]["confusion"], strict=True)]
        level_shares[name] = [count / max(1, sum(given)) for count in given]
    expected = {"deferral_rate": old.pop("expected_deferral_rate"), "level_shares": level_shares}
    expected |= take(training, "mean_views")
    folder = old.pop("folder")
    files = {name: {"folder": folder, "sha256": sha256} for name, sha256 in old.pop("checksums").items()}
    comparison = _comparison_from_format_1(found) if (found := validation.pop("comparison")) else None
    # Its final scores compared the rater with themself on deferred responses, so they must not pass for today's.
    validation["traits"] = {
        name: {"final_with_first_rater" if key == "final" else key: figures for key, figures in trait.items()}
        for name, trait in validation["traits"].items()
    }
    parts = {"item": item, "model": model, "policy": policy, "files": files, "expected": expected}
    return old | parts | {"format": FORMAT, "comparison": comparison, "training": training, "validation": validation}


def _comparison_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """It had no intervals, so it can show a version to be worse, but never to be no worse."""
    differences = [
        {"name": name, **pair, "outcome": Outcome.WORSE if name in old["worse"] else Outcome.UNSETTLED}
        for name, pair in old["traits"].items()
    ]
    return old | {"differences": differences, "outcome": Outcome.WORSE if old["worse"] else Outcome.UNSETTLED}


def _needs_upgrade(what: str, unknown: str) -> NeedsUpgrade:
    return NeedsUpgrade(f"{what} was written by a newer Suremark ({unknown} is unknown here). Upgrade to use it.")
