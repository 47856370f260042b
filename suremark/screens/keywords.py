"""Notice a list of the words that earn credit. An honest answer has other words between them, even in a list."""

import numpy as np

from suremark.models.ngrams import words_in_order

BREAK = 2  # a word that is no keyword takes this many off the count


def longest_list(text: str, is_keyword: np.ndarray) -> int:
    """How many keywords stand together, whatever marks part them. `is_keyword` is by bucket of words."""
    running = np.concatenate([[0], np.where(is_keyword[words_in_order(text)], 1, -BREAK).cumsum()])
    return int((running - np.minimum.accumulate(running)).max())
