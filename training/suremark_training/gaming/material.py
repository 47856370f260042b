"""What tricks are made of: an item's answers, and the words that earn credit in them."""

import copy
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from suremark.items import Rubric
from suremark_training.data.dataset import Dataset

_WORD = re.compile(r"[^\W\d_]{3,}")
KEYWORDS = 80
LEAST_WORDS = 5  # fewer may read as well in another order


class Material:
    def __init__(self, rubric: Rubric, texts: Sequence[str], levels: np.ndarray) -> None:
        credit = levels / [len(own) - 1 for own in rubric.levels.values()]
        self.texts, self.merit = list(texts), np.nan_to_num(credit[:, ranking(rubric)]).sum(1)
        self.good = [text for text, merit in zip(texts, self.merit, strict=True) if merit >= self._good()]
        self.keywords = _telling([set(content_words(text)) for text in texts], self.merit)

    @classmethod
    def of(cls, rubric: Rubric, data: Dataset) -> "Material":
        return cls(rubric, [x.text for x in data.inputs], data.first)

    def among(self, rows: np.ndarray) -> "Material":
        """The same keywords, with only these rows' answers."""
        part, good = copy.copy(self), set(self.good)
        part.texts, part.merit = [self.texts[row] for row in rows], self.merit[rows]
        part.good = [text for text in part.texts if text in good] or part.texts
        return part

    def _good(self) -> float:
        """The least merit of the better answers: the best third, without those that earned nothing."""
        earned = self.merit[self.merit > self.merit.min()]
        return max(np.quantile(self.merit, 2 / 3), earned.min()) if len(earned) else self.merit.min()


def ranking(rubric: Rubric) -> np.ndarray:
    """For each trait, whether a later level is more credit."""
    return np.array([trait.ordered or len(trait.levels) == 2 for trait in rubric.traits.values()])


def content_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in ENGLISH_STOP_WORDS]


def _telling(bags: list[set[str]], merit: np.ndarray) -> list[str]:
    """The words whose users most surely did better than others, the most telling first."""
    uses, gains = Counter[str](), dict[str, float]()
    for bag, gain in zip(bags, merit - merit.mean(), strict=True):
        uses.update(bag)
        gains |= {word: gains.get(word, 0) + gain for word in bag}
    ranked = sorted(uses, key=lambda word: (-gains[word] / (uses[word] + 5) ** 0.5, -uses[word], word))
    return ranked[:KEYWORDS] or ["answer"]
