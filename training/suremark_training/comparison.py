"""Compare a new version with the live one, on responses that neither was fitted on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from suremark.errors import SuremarkError
from suremark.items import Item
from suremark.scorer import Scorer
from suremark.store import Store
from suremark_training.dataset import Dataset, responses_of
from suremark_training.labels import Labelled
from suremark_training.policy import Served
from suremark_training.splits import UNFITTED, stored_splits
from suremark_training.validation.statistics import agreement

TOLERANCE = 0.005  # in QWK or kappa: what rounding alone can move


def compare_with_live(
    item: Item, store: Store, data: Dataset, served: Served, rows: Mapping[str, Labelled]
) -> dict[str, Any] | None:
    """None without a live version. Otherwise `worse` lists the traits on which the new one falls behind."""
    if store.live(item.id) is None:
        return None
    live = store.manifest(item.id)
    comparison: dict[str, Any] = {"version": live.version, "n": 0, "traits": {}, "worse": []}
    if (live.item.kind, live.item.levels) != (item.kind, item.levels):
        return comparison | {"note": "it has another rubric"}
    seen = data.groups[~np.isin(stored_splits(store, live, data.ids), UNFITTED)]
    fair = ~np.isin(data.groups[served.rows], seen)
    if not fair.any():
        return comparison | {"note": "there are no representative responses that neither was fitted on"}

    scorer = Scorer(store)
    try:
        scorer.load(item.id, live.version)
    except SuremarkError as error:
        return comparison | {"note": f"it cannot be loaded ({error})"}
    ids = data.ids[served.rows[fair]]
    responses = responses_of(item, (rows[name] for name in ids))
    results = scorer.score(replace(response, version=live.version) for response in responses)
    ran = np.array([bool(result.traits) for result in results])
    for t, (name, trait) in enumerate(item.traits.items()):
        human, new = served.evidence.human[fair, t][ran], served.evidence.engine[fair, t][ran]
        old = np.array([trait.levels.index(result.traits[name].suggested) for result in results if result.traits])
        before, after = agreement(human, old, trait.ordered), agreement(human, new, trait.ordered)
        if np.isfinite([before, after]).all():
            comparison["traits"][name] = {"live": before, "new": after}
            comparison["worse"] += [name] * (after < before - TOLERANCE)
    return comparison | {"n": int(ran.sum())}
