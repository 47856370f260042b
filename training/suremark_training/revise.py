"""A new version with the same weights and another policy. It takes the stored held-out rows, and loads no model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from suremark.errors import SuremarkError
from suremark.items import revised_policy
from suremark.screens.alerts import needs_a_reader
from suremark.store import Manifest, Store
from suremark.store.manifest import HELD_OUT, REPORT
from suremark_training.data.splits import hashed_ids
from suremark_training.data.tables import unchanged_rows
from suremark_training.publish import judge_and_publish
from suremark_training.validation.held_out import HeldOut


def revise(store: Store, item: str, version: int, overrides: Sequence[str], *, promote: bool = False) -> Manifest:
    """Publish what training would have under the revised policy. It goes live by the same rules as a trained one."""
    source = store.manifest(item, version)
    policy, held_out = revised_policy(source.policy, source.item, overrides), HeldOut.stored(store, source)
    if policy.gates.min_subgroup < held_out.least_named and held_out.hides_names:
        raise SuremarkError(
            f"Version {version} did not keep the names of subgroups with under {held_out.least_named} responses, "
            "so lowering gates.min_subgroup takes `suremark train`."
        )
    store.check_files(source)
    files = {name: stored for name, stored in source.files.items() if name != REPORT}
    if policy.alerts != held_out.phrases and (rescreened := _with_phrases(held_out, source, policy.alerts)):
        held_out = rescreened
        files |= store.add_files(item, {HELD_OUT: held_out.to_parquet()})
    training = source.training.model_copy(update={"revision_of": version})
    manifest = judge_and_publish(store, held_out, policy, training, files)
    store.go_live(manifest, replace=promote)
    return manifest


def _with_phrases(held_out: HeldOut, source: Manifest, phrases: list[str]) -> HeldOut | None:
    """The store has no texts, so which of them match takes the item's tables. None if those are not as they were."""
    rows = list(unchanged_rows(source))
    texts = dict(zip(hashed_ids(held_out.salt, (row["id"].strip() for row in rows)), rows, strict=True))
    if not texts.keys() >= set(held_out.ids):
        return None
    alerts = np.array([needs_a_reader(texts[name]["text"], phrases) for name in held_out.ids])
    return replace(held_out, phrases=phrases, alerts=alerts)
