"""How much likelier each pair of neighbouring words is in a shuffled answer than in a real one.

An encoder that was made for comparing sentences takes little notice of their order, and a few hundred answers do not
teach it to. Counting pairs does. A word that few students used is known only by its ending, so it cannot be looked up.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from zlib import crc32

import numpy as np

from suremark.models.ngrams import BUCKETS, widely_used

PAIR_BUCKETS = 2**16
SMOOTHING = 0.3  # added to every count
# A token is taken whole, by its last two letters, or by its shape: capitalised, not, or which mark it is.
WHOLE, ENDING, SHAPE = range(3)
# The ways of taking a pair, and the weight of each.
FORMS = {
    (WHOLE, WHOLE): 0.25,
    (WHOLE, ENDING): 0.25,
    (ENDING, WHOLE): 0.25,
    (ENDING, ENDING): 0.25,
    (SHAPE, SHAPE): 0.5,
}
(_FIRST, _SECOND), _WEIGHTS = np.array([*FORMS]).T, np.array([*FORMS.values()])
_MARKS = ".;,?()"
_TOKEN = re.compile(rf"\w+|[{_MARKS}]")
_RARE, _EDGE = BUCKETS, BUCKETS + 1  # stand-ins for a word that is not known, and for the ends of the text


@dataclass(frozen=True, eq=False)
class WordOrder:
    known: np.ndarray  # for each bucket of words, whether enough students used it
    odds: np.ndarray  # for each bucket of pairs, the logarithm of its share in shuffled texts over that in real ones

    @classmethod
    def vocabulary(cls, texts: Sequence[str], students: Sequence[int]) -> "WordOrder":
        """One that knows the words of these texts, and nothing yet of their order."""
        bags = ([_hashes(token)[0] for token in _TOKEN.findall(text)] for text in texts)
        return cls(widely_used(bags, students), np.zeros(PAIR_BUCKETS, np.float32))

    def learned(self, real: Iterable[str], shuffled: Iterable[str]) -> "WordOrder":
        in_real, in_shuffled = (
            np.bincount(np.concatenate([self._pairs(text).ravel() for text in texts]), minlength=PAIR_BUCKETS)
            for texts in (real, shuffled)
        )
        expected = in_shuffled * in_real.sum() / in_shuffled.sum()
        return WordOrder(self.known, np.log((expected + SMOOTHING) / (in_real + SMOOTHING)).astype(np.float32))

    def disorder(self, text: str) -> tuple[float, float]:
        """The evidence of shuffling in the whole text, over the root of its length, and in its worst stretch."""
        running = np.concatenate([[0], (_WEIGHTS @ self.odds[self._pairs(text)]).cumsum()])
        return running[-1] / (len(running) - 1) ** 0.5, (running - np.minimum.accumulate(running)).max()

    def _pairs(self, text: str) -> np.ndarray:
        """(forms, pairs): the buckets of each pair, in each of FORMS."""
        words, endings, shapes = np.array([(0, 0, 0), *map(_hashes, _TOKEN.findall(text)), (0, 0, 0)]).T
        words = np.where(self.known[words], words, _RARE)
        taken = np.stack([words, np.where(endings, endings + _EDGE, words), shapes])
        taken[:, [0, -1]] = _EDGE
        mixed = (taken[_FIRST, :-1] * 40_507 + taken[_SECOND, 1:]) * len(FORMS) + np.arange(len(FORMS))[:, None]
        return (mixed % 4_294_967_291 * 1_597_334_677 >> 16) % PAIR_BUCKETS


@lru_cache(maxsize=2**15)
def _hashes(token: str) -> tuple[int, int, int]:
    """The token taken in each way. A short one has no ending, which is 0."""
    folded = token.casefold()
    ending = 1 + crc32(folded[-2:].encode()) % BUCKETS if len(folded) > 3 else 0
    shape = ord(token) if token in _MARKS else int(token.istitle() and len(token) > 1)
    return crc32(folded.encode()) % BUCKETS, ending, shape
