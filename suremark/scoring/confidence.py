"""From the probabilities of a response's views to its levels and its confidence, for any kind of response.

Arrays of probabilities are (responses, views, levels), with the levels of all traits side by side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from suremark.items import Rubric
    from suremark.store.manifest import Model

ROUNDS = (3, 5, 8, 12)  # with early stopping, the numbers of views after which a response may stop
STANDARD_ERRORS = 2.5
LEAST_SPREAD = 0.03  # added to the spread between views, since a few of them can agree by luck


@dataclass(frozen=True)
class Aggregation:
    """How one version turns a response's views into its levels and its confidence."""

    sizes: tuple[int, ...]  # each trait's number of levels
    cuts: tuple[tuple[float, ...], ...]  # each trait's cut points; without any, the most probable level is given
    views: int = 1
    eta: float = 1.0  # the share of the views that is averaged
    threshold: float | None = None  # early stopping waits until it is clear which side of this a response is on
    early_stopping: bool = False
    cut_margin: float | None = None  # see choose_level
    by_distance: bool = False

    @classmethod
    def of(cls, rubric: "Rubric", model: "Model", threshold: float | None) -> "Aggregation":
        sizes = tuple(len(levels) for levels in rubric.levels.values())
        cuts = tuple(tuple(model.cuts.get(name, ())) for name in rubric.traits)
        return cls(
            sizes,
            cuts,
            model.views,
            model.eta,
            threshold,
            model.early_stopping,
            model.cut_margin,
            bool(model.by_distance),
        )

    @property
    def rounds(self) -> list[int]:
        """The numbers of views after which a response may stop."""
        return [n for n in ROUNDS if self.early_stopping and n < self.views] + [self.views]

    def choose_level(self, p: np.ndarray, cuts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        return choose_level(p, cuts, self.cut_margin, self.by_distance)


@dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray  # (responses, levels)
    levels: np.ndarray  # (responses, traits)
    confidence: np.ndarray  # (responses,)


def by_trait(values: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(sizes)[:-1], axis=-1)


def softmax(logits: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    weights = [np.exp(part - part.max(-1, keepdims=True)) for part in by_trait(logits, sizes)]
    return np.concatenate([part / part.sum(-1, keepdims=True) for part in weights], axis=-1)


def selection_scores(views: np.ndarray) -> np.ndarray:
    """For one trait, each view's mean of -log p over the levels that it did not predict."""
    surprise = -np.log(np.maximum(views, np.finfo(float).tiny))
    return (surprise.sum(-1) - surprise.min(-1)) / (views.shape[-1] - 1)


def trusted_mean(views: np.ndarray, eta: float) -> np.ndarray:
    """For one trait, the mean of the ceil(eta * M) views with the highest selection scores."""
    keep = max(1, math.ceil(round(eta * views.shape[1], 9)))  # rounded, since 0.14 * 50 is just above 7
    best = np.argsort(-selection_scores(views), axis=1, kind="stable")[:, :keep]
    return np.take_along_axis(views, best[:, :, None], axis=1).mean(1)


def choose_level(
    p: np.ndarray, cuts: Sequence[float], margin: float | None = None, by_distance: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """For one trait, each response's level and the confidence in that level.

    That is the level's probability. With `by_distance`, each other level counts against it by the square of how far off
    it lies, as an error does in QWK, so raters get the responses that could be badly wrong first.

    Within `margin` of a cut, confidence slides to that of the less probable of the two levels that meet there. Without
    this it would jump as the level changes, and rounding could carry a response far across the threshold.
    """
    rows, expected = np.arange(len(p)), p @ np.arange(p.shape[1])
    level = np.searchsorted(cuts, expected, side="right") if len(cuts) else p.argmax(1)
    if len(cuts) == 1:
        # Measure confidence from the cut, where it is 0.5. By plain probability, a cut of 0.2 would leave a
        # positive at 0.4 less sure than a negative at 0.19, and deferral would take only the positives.
        p = p * [cuts[0], 1 - cuts[0]]
        p = p / p.sum(1, keepdims=True)
    elif len(cuts) and by_distance:
        positions = np.arange(p.shape[1])
        p = p / (p + p @ (positions[:, None] - positions) ** 2)
    confidence = p[rows, level]
    if margin and len(cuts) > 1:
        distances = np.abs(expected[:, None] - cuts)
        nearest = distances.argmin(1)
        at_cut = np.minimum(p[rows, nearest], p[rows, nearest + 1])
        confidence = np.where(
            distances.min(1) < margin, at_cut + (confidence - at_cut) * distances.min(1) / margin, confidence
        )
    return level, confidence


def aggregate(views: np.ndarray, aggregation: Aggregation) -> Predictions:
    """A response is as confident as its least confident trait."""
    means = [trusted_mean(part, aggregation.eta) for part in by_trait(views, aggregation.sizes)]
    levels, confidence = zip(*map(aggregation.choose_level, means, aggregation.cuts), strict=True)
    return Predictions(np.concatenate(means, axis=1), np.stack(levels, axis=1), np.min(confidence, axis=0))


def settled(views: np.ndarray, aggregation: Aggregation) -> np.ndarray:
    """Whether the views not yet seen are unlikely to change a level, or the side of the threshold."""
    seen = views.shape[1]
    if seen >= aggregation.views:
        return np.ones(len(views), bool)
    if seen not in aggregation.rounds:
        return np.zeros(len(views), bool)

    def reach(values: np.ndarray) -> np.ndarray:
        """How far the mean of all the views may lie from the mean of these."""
        spread = np.hypot(values.std(1, ddof=1), LEAST_SPREAD)
        return STANDARD_ERRORS * spread * math.sqrt(1 / seen - 1 / aggregation.views)

    rows = np.arange(len(views))
    steady, low, high = [], [], []
    for part, cuts in zip(by_trait(views, aggregation.sizes), aggregation.cuts, strict=True):
        mean = trusted_mean(part, aggregation.eta)
        level, confidence = aggregation.choose_level(mean, cuts)
        if cuts:
            positions = np.arange(mean.shape[1])
            steady.append(np.abs((mean @ positions)[:, None] - cuts).min(1) > reach(part @ positions))
        else:
            runner_up = np.argsort(mean, axis=1)[:, -2]
            lead = part[rows, :, level] - part[rows, :, runner_up]
            steady.append(mean[rows, level] - mean[rows, runner_up] > reach(lead))
        low.append(confidence - reach(part[rows, :, level]))
        high.append(confidence + reach(part[rows, :, level]))
    threshold = np.inf if aggregation.threshold is None else aggregation.threshold
    same_side = (np.min(low, axis=0) >= threshold) == (np.min(high, axis=0) >= threshold)
    return np.all(steady, axis=0) & same_side


def replay_views(views: np.ndarray, aggregation: Aggregation) -> tuple[Predictions, np.ndarray]:
    """What serving would give, and after how many views, for responses whose every view is known."""
    found, used = aggregate(views, aggregation), np.full(len(views), aggregation.views)
    for seen in reversed(aggregation.rounds[:-1]):
        stops = settled(views[:, :seen], aggregation)
        early = aggregate(views[stops, :seen], aggregation)
        found.probabilities[stops], found.levels[stops] = early.probabilities, early.levels
        found.confidence[stops], used[stops] = early.confidence, seen
    return found, used
