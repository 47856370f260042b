"""Hashed words, word pairs and word fragments: the exact terms that a rubric asks for, however they are spelled.

A version holds no vocabulary, but anyone can hash a word and look at its buckets. So a bucket is left out of a model
unless several students used it, and a word that is one student's own, such as a name, cannot be found that way.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

BUCKETS = 2**14
LEAST_STUDENTS = 5
_WORD = re.compile(r"\w+")


def buckets(text: str) -> list[int]:
    words = [_hashes(word) for word in _WORD.findall(text.casefold())]
    pairs = ((first[0] * 31 + second[0]) % BUCKETS for first, second in pairwise(words))
    return sorted({*chain.from_iterable(words), *pairs})


def word_buckets(text: str) -> list[int]:
    return sorted(set(words_in_order(text)))


def words_in_order(text: str) -> list[int]:
    """Each word's bucket."""
    return [_hashes(word)[0] for word in _WORD.findall(text.casefold())]


def widely_used(bags: Iterable[Sequence[int]], students: Iterable[int]) -> np.ndarray:
    """For each bucket, whether enough students used it. `students` says whose each bag of buckets is."""
    uses = np.array([student * BUCKETS + bucket for bag, student in zip(bags, students, strict=True) for bucket in bag])
    return np.bincount(np.unique(uses).astype(int) % BUCKETS, minlength=BUCKETS) >= LEAST_STUDENTS


class Bags:
    """The buckets of many texts."""

    def __init__(self, texts: Sequence[str]) -> None:
        bags = [buckets(text) for text in texts]
        self._starts = torch.tensor([0, *accumulate(map(len, bags[:-1]))])
        self._indices = torch.tensor(list(chain.from_iterable(bags)), dtype=torch.long)

    def logits(self, weights: Tensor) -> Tensor:
        """For each text, the sum of the rows of `weights` for its buckets."""
        return torch.nn.functional.embedding_bag(self._indices, weights, self._starts, mode="sum")


@lru_cache(maxsize=2**15)
def _hashes(word: str) -> tuple[int, ...]:
    """The whole word's bucket, then those of its fragments."""
    marked = f"<{word[:40]}>"
    grams = [word, *(marked[i : i + 4] for i in range(len(marked) - 3))]
    return tuple(crc32(gram.encode()) % BUCKETS for gram in grams)
