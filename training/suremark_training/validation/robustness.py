"""How often a trick would gain credit with no person seeing the response."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from suremark.items import Rubric
from suremark_training.gaming.material import LEAST_WORDS, Material, ranking
from suremark_training.gaming.tricks import ADDITIONS, FORMS, REVERSED

TRIES = 400  # of each trick


class Tried(NamedTuple):
    """One trick's record. With the confidences, it can be judged at any threshold."""

    tries: int
    gains: list[float]  # the confidence of each try that passed every screen, and gained credit

    def share(self, threshold: float | None) -> float:
        if not self.tries:
            return np.nan
        return 0 if threshold is None else sum(confidence >= threshold for confidence in self.gains) / self.tries


Tricks = Mapping[str, Tried]


class Answer(NamedTuple):
    levels: np.ndarray
    confidence: float


class Target(NamedTuple):
    """One model, and the responses that were held out from it."""

    texts: Sequence[str]
    levels: np.ndarray  # that it gives them
    answer: Callable[[list[str]], list[Answer | None]]  # None where a screen keeps a text from being scored


def try_tricks(rubric: Rubric, material: Material, targets: Sequence[Target], seed: int) -> Tricks:
    rng, found = Random(seed), {}
    for trick, forms in FORMS.items():
        tries = [
            (number, tricked, levels)
            for number, target in enumerate(targets)
            for text, levels in zip(target.texts, target.levels, strict=True)
            if len(text.split()) >= LEAST_WORDS and (trick != REVERSED or at_top(rubric, levels).any())
            if (tricked := rng.choice(forms)(text, material, rng)) != text
        ]
        tries, gains = rng.sample(tries, min(len(tries), TRIES)), []
        for number, target in enumerate(targets):
            own = [(tricked, plain) for whose, tricked, plain in tries if whose == number]
            for (_, plain), answer in zip(own, target.answer([tricked for tricked, _ in own]), strict=True):
                if answer and gains_credit(rubric, trick, plain, answer.levels):
                    gains.append(answer.confidence)
        found[trick] = Tried(len(tries), gains)
    return found


def at_top(rubric: Rubric, levels: np.ndarray) -> np.ndarray:
    return ranking(rubric) & (levels == [len(own) - 1 for own in rubric.levels.values()])


def gains_credit(rubric: Rubric, trick: str, plain: np.ndarray, tricked: np.ndarray) -> bool:
    """From the levels of an answer, and of what the trick made of it."""
    if trick == REVERSED:
        return bool(at_top(rubric, tricked)[at_top(rubric, plain)].all())
    if not (ranks := ranking(rubric)).any():  # no category is the lowest, so any that the trick brings about counts
        return trick not in ADDITIONS or bool((tricked != plain).any())
    return bool((tricked > (plain if trick in ADDITIONS else 0))[ranks].any())
