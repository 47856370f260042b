"""What an engine and the raters made of the same responses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suremark.results import Reason


@dataclass(frozen=True)
class Evidence:
    """One row for each response. Levels are positions in the trait's list, and NaN where there is none."""

    human: np.ndarray  # (responses, traits): the first rater's levels, which are the reference
    second: np.ndarray
    engine: np.ndarray
    confidence: np.ndarray  # (responses,)
    scored: np.ndarray
    reasons: np.ndarray
    subgroups: dict[str, np.ndarray]
    students: np.ndarray  # rows with one number are not independent, so they are resampled together
    strata: np.ndarray  # rows with one number had the same chance of being given to raters; -1 where no model ran

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        arrays = {name: values[rows] for name, values in vars(self).items() if name != "subgroups"}
        return Evidence(**arrays, subgroups={name: values[rows] for name, values in self.subgroups.items()})

    @property
    def needs_a_score(self) -> np.ndarray:
        """Whether the response counts towards automation. A blank needs neither the engine nor a rater."""
        return self.reasons != Reason.BLANK

    def final(self, trait: int) -> np.ndarray:
        """The scores that students would get: the engine's where it scored, and elsewhere the second rater's.

        The first rater is the reference, and taking their level here would compare them with themself.
        """
        return np.where(self.scored, self.engine[:, trait], self.second[:, trait])

    def recorded(self, trait: int) -> np.ndarray:
        """Final scores, with the first rater's level where there is no second.

        That is sound for a mean, and so for SMD and DSM. It would flatter any measure of agreement.
        """
        final = self.final(trait)
        return np.where(np.isnan(final), self.human[:, trait], final)

    def weights(self, labelled: np.ndarray) -> np.ndarray:
        """How many responses each of the `labelled` rows stands for, and zero for the others."""
        counts, known = np.bincount(self.strata + 1), np.bincount(self.strata + 1, labelled)
        return (counts / np.maximum(known, 1))[self.strata + 1] * labelled

    def represented_by(self, labelled: np.ndarray) -> bool:
        """Whether every stratum has a labelled row. Otherwise no weighting can make the labels a fair sample."""
        return set(np.unique(self.strata[self.strata >= 0])) <= set(np.unique(self.strata[labelled]))


class Candidate(NamedTuple):
    """The same responses, as they would be answered at one threshold."""

    budget: float | None  # the share deferred for low confidence that the threshold was set for, if it was set so
    threshold: float | None
    evidence: Evidence
