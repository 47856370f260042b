"""One trait's scores against the first rater's, counted for every candidate threshold and every resample."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from suremark.items import Gates, Trait
from suremark_training.validation import statistics as st
from suremark_training.validation.bootstrap import Bootstrap
from suremark_training.validation.evidence import Evidence

Statistic = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Tallies:
    """Each tally is (draws, candidates, pairs): the weight of the rows with each pair of levels `h` and `m`."""

    def __init__(
        self, trait: Trait, position: int, candidates: Sequence[Evidence], bootstrap: Bootstrap, limits: Gates
    ) -> None:
        self.trait, self.position, self.bootstrap = trait, position, bootstrap
        self._candidates, self._size = candidates, len(trait.levels)
        self.h, self.m = np.divmod(np.arange(self._size**2), self._size)
        self.agreement_key, self.agreement_name = ("qwk", "QWK") if trait.ordered else ("kappa", "kappa")

        self.evidence = evidence = candidates[0]  # the labels are the same in all of them
        self.human = evidence.human[:, position]
        self.labelled = np.isfinite(self.human)
        self.double = self.labelled & np.isfinite(evidence.second[:, position])
        self.weights, self.double_weights = evidence.weights(self.labelled), evidence.weights(self.double)
        self.shortage = self._too_few(self.labelled, "labels", limits)
        self.double_shortage = self._too_few(self.double, "double scores", limits)

    def count(self, given: Iterable[np.ndarray], weights: np.ndarray) -> np.ndarray:
        return self.bootstrap.totals((self.human * self._size + levels for levels in given), weights, self._size**2)

    def of(self, statistic: Statistic, tally: np.ndarray) -> np.ndarray:
        return statistic(self.h, self.m, tally)

    def agreement(self, tally: np.ndarray) -> np.ndarray:
        """QWK, or kappa where the levels have no order."""
        return self.of(st.qwk if self.trait.ordered else st.kappa, tally)

    @cached_property
    def humans(self) -> np.ndarray:
        """The second rater. There is one candidate, since no threshold changes this."""
        return self.count([self.evidence.second[:, self.position]], self.double_weights)

    @cached_property
    def final(self) -> np.ndarray:
        """Final scores, on the same rows as `humans`."""
        return self.count((c.final(self.position) for c in self._candidates), self.double_weights)

    @cached_property
    def scored(self) -> np.ndarray:
        given = (np.where(c.scored, c.engine[:, self.position], np.nan) for c in self._candidates)
        return self.count(given, self.weights)

    @cached_property
    def engine(self) -> np.ndarray:
        return self.engine_among(True)

    @cached_property
    def recorded(self) -> np.ndarray:
        return self.recorded_among(True)

    def engine_among(self, rows: np.ndarray | bool) -> np.ndarray:
        """The engine's level, whether or not it scored the response."""
        return self.count((c.engine[:, self.position] for c in self._candidates), self.weights * rows)

    def recorded_among(self, rows: np.ndarray | bool) -> np.ndarray:
        return self.count((c.recorded(self.position) for c in self._candidates), self.weights * rows)

    def subgroups(self, column: str, least: int) -> tuple[dict[str, np.ndarray], int]:
        """The rows of each group, and how many groups are too small to show: a name could identify a student."""
        values = self.evidence.subgroups[column]
        sizes = Counter(values[self.labelled].tolist())
        del sizes[""]
        shown = {name: values == name for name in sorted(sizes) if sizes[name] >= least}
        return shown, len(sizes) - len(shown)

    def _too_few(self, rows: np.ndarray, what: str, limits: Gates) -> str:
        """Why these rows cannot judge the trait, or "" if they can."""
        if not rows.any():
            return f"there are no {what}"
        if not self.evidence.represented_by(rows):
            return f"both scored and deferred responses need {what}"
        if round(effective := st.effective_size(self.evidence.weights(rows))) < limits.min_cases:
            return f"the {what} count as {effective:.0f} responses, and {limits.min_cases} are needed"
        if (rare := rows.sum() - np.bincount(self.human[rows].astype(int)).max()) < limits.min_rare:
            return f"{rare} responses with {what} lie outside the commonest level, and {limits.min_rare} are needed"
        return ""
