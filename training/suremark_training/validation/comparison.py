"""Compare a new version with the live one, on responses that neither was fitted on."""

from dataclasses import replace

import numpy as np

from suremark.errors import SuremarkError
from suremark.scoring.scorer import Scorer
from suremark.store import Store
from suremark.store.manifest import Comparison
from suremark_training.data.dataset import Dataset
from suremark_training.data.labels import Labelled
from suremark_training.data.splits import UNFITTED, hashed_ids, stored_splits
from suremark_training.data.tables import responses_of
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.held_out import HeldOut
from suremark_training.validation.statistics import agreement

TOLERANCE = 0.005  # in QWK or kappa: what rounding alone can move


def compare_with_live(
    store: Store, held_out: HeldOut, evidence: Evidence, data: Dataset, rows: list[Labelled]
) -> Comparison | None:
    """None without a live version."""
    item = held_out.rubric
    if store.live(item.id) is None:
        return None
    live = store.manifest(item.id)
    if (live.item.kind, live.item.levels) != (item.kind, item.levels):
        return Comparison(version=live.version, note="it has another rubric")
    seen = data.groups[~np.isin(stored_splits(store, live, data.ids), UNFITTED)]
    fair = ~np.isin(held_out.groups[held_out.judged], seen)
    if not fair.any():
        return Comparison(version=live.version, note="there are no representative responses that neither was fitted on")

    scorer = Scorer(store)
    try:
        scorer.load(item.id, live.version)
    except SuremarkError as error:
        return Comparison(version=live.version, note=f"it cannot be loaded ({error})")
    by_hash = dict(zip(hashed_ids(held_out.salt, (row.id for row in rows)), rows, strict=True))
    responses = responses_of(item, (by_hash[name] for name in held_out.ids[held_out.judged][fair]))
    results = scorer.score(replace(response, version=live.version) for response in responses)
    ran = np.array([bool(result.traits) for result in results])
    traits = {}
    for t, (name, trait) in enumerate(item.traits.items()):
        human, new = evidence.human[fair, t][ran], evidence.engine[fair, t][ran]
        old = np.array([trait.levels.index(result.traits[name].suggested) for result in results if result.traits])
        before, after = agreement(human, old, trait.ordered), agreement(human, new, trait.ordered)
        if np.isfinite([before, after]).all():
            traits[name] = {"live": before, "new": after}
    worse = [name for name, pair in traits.items() if pair["new"] < pair["live"] - TOLERANCE]
    return Comparison(version=live.version, n=int(ran.sum()), traits=traits, worse=worse)
