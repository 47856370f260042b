"""Find what the live version makes of a new version's judged rows, where it was not fitted on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from suremark.errors import SuremarkError, Unreachable
from suremark.items import Policy
from suremark.results import Decision
from suremark.store import Manifest, Store
from suremark.store.manifest import HELD_OUT, Comparison, Outcome
from suremark_training.data.dataset import Dataset
from suremark_training.data.labels import Labelled
from suremark_training.data.splits import UNFITTED, hashed_ids, stored_splits
from suremark_training.data.tables import responses_of
from suremark_training.validation.comparison import compare, overall
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.held_out import HeldOut


class Responses(NamedTuple):
    """The responses that a version is being trained on. A revision has none."""

    data: Dataset
    rows: list[Labelled]


# By a judged row's number: the live version's levels for it, and whether it scored it.
Answers = dict[int, tuple[list[float], bool]]


def compare_with_live(
    store: Store, held_out: HeldOut, policy: Policy, new: Evidence, noise: float, responses: Responses | None
) -> Comparison | None:
    """None without a live version. Whatever keeps the two from being compared is too little evidence."""
    rubric = held_out.rubric
    if (number := store.live(rubric.id)) is None:
        return None
    unsettled = Comparison(version=number, outcome=Outcome.UNSETTLED)
    try:
        live = store.manifest(rubric.id, number)
        unsettled = unsettled.model_copy(update={"policy_changes": policy.changes_from(live.policy)})
        if (live.item.kind, [*live.item.levels.items()]) != (rubric.kind, [*rubric.levels.items()]):
            return unsettled.model_copy(update={"note": "the live version has another rubric"})
        store.check_files(live)
        answers = _stored_answers(store, live, held_out)
        answers |= _fresh_answers(store, live, held_out, responses, answers) if responses else {}
    except Unreachable:
        raise
    except SuremarkError as error:
        return unsettled.model_copy(update={"note": f"the live version cannot be loaded: {str(error).rstrip('.')}"})
    if not answers:
        return unsettled.model_copy(update={"note": "no judged response was held out from both"})

    new = new[np.array(list(answers))]
    levels, scored = map(np.array, zip(*answers.values(), strict=True))
    noise = float(np.hypot(noise, live.expected.threshold_noise))
    differences = compare(rubric, policy.gates, replace(new, engine=levels, scored=scored), new, noise)
    return unsettled.model_copy(update={"outcome": overall(differences), "n": len(answers), "differences": differences})


def _stored_answers(store: Store, live: Manifest, held_out: HeldOut) -> Answers:
    """From the live version's own held-out rows. With folds, those are all the rows that it was trained on."""
    if HELD_OUT not in live.files:
        return {}
    theirs = HeldOut.stored(store, live)
    evidence, place = theirs.evidence(live.threshold), {name: k for k, name in enumerate(theirs.ids[theirs.judged])}
    judged = zip(held_out.ids[held_out.judged], held_out.labels[held_out.judged, :, 0], strict=True)
    return {
        row: (evidence.engine[place[name]].tolist(), evidence.scored[place[name]])
        for row, (name, labels) in enumerate(judged)
        # Where the labels have changed, the id may now belong to another response.
        if name in place and np.array_equal(labels, evidence.human[place[name]], equal_nan=True)
    }


def _fresh_answers(store: Store, live: Manifest, held_out: HeldOut, responses: Responses, known: Answers) -> Answers:
    """By scoring the other rows, of those students whom the live version has never been fitted on."""
    from suremark.scoring.scorer import Scorer  # it loads torch, which a revision does without

    scorer, (data, rows) = Scorer(store), responses
    scorer.load(live.item.id, live.version)
    seen = data.groups[~np.isin(stored_splits(store, live, data.ids), UNFITTED)]
    fair = [
        row for row in np.flatnonzero(~np.isin(held_out.groups[held_out.judged], seen)).tolist() if row not in known
    ]
    by_hash = dict(zip(hashed_ids(held_out.salt, (row.id for row in rows)), rows, strict=True))
    sent = responses_of(live.item, (by_hash[name] for name in held_out.ids[held_out.judged][fair]))
    answers: Answers = {}
    for row, result in zip(fair, scorer.stream(replace(r, version=live.version) for r in sent), strict=True):
        if result.traits:
            levels = [float(live.item.levels[name].index(trait.suggested)) for name, trait in result.traits.items()]
            answers[row] = levels, result.decision is Decision.SCORED
    return answers
