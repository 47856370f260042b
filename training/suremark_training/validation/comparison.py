"""Whether a new version is worse than the live one, by a paired bootstrap over the students that both have answered."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from suremark.items import Gates, Rubric
from suremark.store.manifest import Difference, Outcome
from suremark_training.validation.bootstrap import Bootstrap, interval, quantile
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.tallies import Tallies


class Margin(NamedTuple):
    """A version is no worse if it loses less than this."""

    measured: float
    bound: float  # at CONFIDENCE


AGREEMENT_MARGIN = Margin(0.03, 0.03)  # in QWK or kappa
AUTOMATION_MARGIN = Margin(0.05, 0.10)  # a loss here costs rater work and harms no score, so more doubt is allowed
CONFIDENCE = 0.9
FALSE_ALARMS = 0.05  # the most often that an equally good version is called worse, however many figures there are


def compare(rubric: Rubric, limits: Gates, live: Evidence, new: Evidence, noise: float = 0) -> list[Difference]:
    """Each trait's agreement with the rater, and the automation.

    `noise` is the standard deviation that choosing their thresholds adds to the difference in automation. It can keep
    a version from being called worse, but never helps it to be called no worse.
    """
    bootstrap = Bootstrap(new.students)
    sure = ndtri(1 - FALSE_ALARMS / (len(rubric.traits) + 1))  # in standard errors, by Bonferroni's correction

    def difference(name: str, draws: np.ndarray, margin: Margin, noise: float = 0) -> Difference:
        gain, outcome = draws[:, 1] - draws[:, 0], Outcome.UNSETTLED
        if gain[0] > -margin.measured and quantile(gain, 1 - CONFIDENCE) > -margin.bound:
            outcome = Outcome.NO_WORSE
        elif interval(gain) and gain[0] < -max(margin.measured, sure * np.hypot(np.nanstd(gain[1:]), noise)):
            outcome = Outcome.WORSE
        before, after = np.nan_to_num(draws[0])
        return Difference(name=name, live=before, new=after, interval=interval(gain), outcome=outcome)

    differences = []
    for position, (name, trait) in enumerate(rubric.traits.items()):
        tallies = Tallies(trait, position, [live, new], bootstrap, limits)
        # Final scores are known only with a second rater. Otherwise the engines are compared on all responses.
        whose, tally = ("the engine's", tallies.engine) if tallies.double_shortage else ("final", tallies.final)
        found = difference(f"{whose} {tallies.agreement_name} for {name}", tallies.agreement(tally), AGREEMENT_MARGIN)
        if tallies.shortage and found.outcome is Outcome.NO_WORSE:  # on a handful of rows, they may agree by luck
            found = found.model_copy(update={"outcome": Outcome.UNSETTLED})
        differences.append(found)
    automation = bootstrap.share([live.scored, new.scored], new.needs_a_score)
    return [*differences, difference("automation", automation, AUTOMATION_MARGIN, noise)]


def overall(differences: list[Difference]) -> Outcome:
    outcomes = {found.outcome for found in differences}
    return next(outcome for outcome in (Outcome.WORSE, Outcome.UNSETTLED, Outcome.NO_WORSE) if outcome in outcomes)
