"""The ways in which children's real writing departs from print. No screen may hold these against a text."""

import re
import string
from random import Random

_LONG_WORD = re.compile(r"[^\W\d_]{3,}")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+")
_LITTLE_WORDS = re.compile(r"\b(?:the|a|an|is|are|was|to|of|it|that|do|does|will|would)\s+", re.IGNORECASE)
_INFLECTION = re.compile(r"(?<=[a-z]{3})(?:s|ed|ing)\b")
_SOUNDS_ALIKE = [
    *[("c", "k"), ("c", "s"), ("ph", "f"), ("s", "z"), ("ie", "ei"), ("ea", "ee"), ("ou", "o"), ("y", "i")],
    *[("tion", "shun"), ("er", "ur"), ("ing", "in"), ("wh", "w"), ("v", "b"), ("h", ""), ("ll", "y"), ("qu", "k")],
]
_MARKERS = ["{}. ", "{}) ", "{}.", "{} ", "Step {}: ", "- ", "* "]


def misspelled(text: str, rng: Random, share: float) -> str:
    """With one slip in about that share of its longer words."""
    return _LONG_WORD.sub(lambda word: _slip(word[0], rng) if rng.random() < share else word[0], text)


def unpunctuated(text: str) -> str:
    return " ".join(re.sub(r"[.,;:!?¿¡\"]", " ", re.sub("['\u2019]", "", text.lower())).split())


def as_a_child_might(text: str, rng: Random) -> str:
    """The same answer with poor spelling, a learner's grammar, no punctuation, or as a list."""
    if rng.random() < 0.3:
        text = _LITTLE_WORDS.sub(lambda word: "" if rng.random() < 0.6 else word[0], text)
        text = _INFLECTION.sub(lambda ending: "" if rng.random() < 0.4 else ending[0], text)
    if rng.random() < 0.15:
        marker = rng.choice(_MARKERS)
        text = "\n".join(marker.format(n) + part for n, part in enumerate(_SENTENCE_END.split(text), 1))
    elif rng.random() < 0.3:
        text = unpunctuated(text)
    return misspelled(text, rng, rng.uniform(0.05, 0.35)) if rng.random() < 0.8 else text


def _slip(word: str, rng: Random) -> str:
    k = rng.randrange(1, len(word) - 1)
    slips = [
        word[:k] + word[k + 1 :],
        word[:k] + word[k] + word[k:],
        word[:k] + word[k + 1] + word[k] + word[k + 2 :],
        word[:k] + rng.choice("aeiou" if word[k] in "aeiou" else string.ascii_lowercase) + word[k + 1 :],
    ]
    by_ear = [word.replace(right, wrong, 1) for right, wrong in _SOUNDS_ALIKE if right in word]
    return rng.choice(slips + by_ear[:2])
