"""The interface that every remedy has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from suremark.errors import SuremarkError
from suremark.inputs.texts import words
from suremark.items import Item

PER_PARENT = 5  # past this many variants of one response, more add nothing
TRIES = 4


class Unavailable(SuremarkError):
    """The remedy needs something that is not here. The message says how to get it."""


@dataclass(frozen=True)
class Synthetic:
    """A made-up row. It is labelled for one trait, and masked for the others."""

    method: str
    trait: str
    level: int
    parents: tuple[str, ...]  # the ids of every real response that it was made from
    text: str = ""
    mix: float | None = None  # in place of a text: how far it lies from its first parent towards its second


@dataclass(frozen=True)
class RareLevel:
    """One rare level of one trait, with the real responses that a remedy may use."""

    item: Item
    trait: str
    level: int
    ids: list[str]
    texts: list[str]
    labels: np.ndarray
    embed: Callable[[list[str]], np.ndarray]  # features from the frozen encoder

    @property
    def rows(self) -> list[int]:
        return np.flatnonzero(self.labels == self.level).tolist()

    def shortfall(self, ratio: float = 1) -> int:
        """How many more rows would make the commonest level only `ratio` times as common."""
        return max(0, int(np.ceil(np.bincount(self.labels).max() / ratio)) - len(self.rows))

    @property
    def variants_wanted(self) -> int:
        return min(self.shortfall(), PER_PARENT * len(self.rows))

    def synthetic(self, method: str, parents: Iterable[int], text: str = "", mix: float | None = None) -> Synthetic:
        return Synthetic(method, self.trait, self.level, tuple(self.ids[row] for row in parents), text, mix)

    def novel(self, rows: Iterable[Synthetic], most: int) -> list[Synthetic]:
        """The first `most` rows that repeat neither a real response nor each other."""
        seen = {"", *map(words, self.texts)}

        def is_new(row: Synthetic) -> bool:
            before = len(seen)
            seen.add(words(row.text))
            return len(seen) > before

        return list(islice(filter(is_new, rows), most))


Remedy = Callable[[RareLevel, np.random.Generator], list[Synthetic]]


def linear_probe(features: np.ndarray, labels: np.ndarray) -> Pipeline:
    """A quick class-weighted model on frozen features."""
    model = LogisticRegression(C=0.02, class_weight="balanced", max_iter=300, tol=1e-3)
    return make_pipeline(StandardScaler(), model).fit(features, labels)
