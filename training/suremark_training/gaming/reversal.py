"""Turn an answer's meaning round, by negating it or by swapping words for their opposites. English only."""

import re
from collections.abc import Callable
from importlib.resources import files
from random import Random


def _listed(name: str) -> list[list[str]]:
    lines = files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()
    return [entry.split() for line in lines if not line.startswith("#") for entry in line.split(",") if entry.strip()]


_PAIRS = _listed("opposites.txt")
OPPOSITES = {word: [b if a == word else a for a, b in _PAIRS if word in (a, b)] for pair in _PAIRS for word in pair}
# By the form that follows "it", as in "it carries", each verb's plain form.
VERBS = {
    re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|sh|ch|x|o)$", r"\1e", verb)) + "s": verb
    for (verb,) in _listed("verbs.txt")
}
AUXILIARIES = {"is", "are", "was", "were", "can", "could", "will", "would", "should", "must", "may", "might"}
_SUBJECTS = {"i", "you", "we", "they"}
_BEFORE_NOUNS = {"the", "a", "an", "of", "in", "these", "those", "some", "all", "their", "his", "her", "its"}
_NEGATED = re.compile(rf"\b({'|'.join(sorted(AUXILIARIES))}|do|does|did|ca|wo)(?: ?not|n['\u2019]?t)\b", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z]+(?:['\u2019][a-z]+)?")

# Takes a verb as it was written and its plain form, which is None for an auxiliary. Gives it negated.
Negation = Callable[[str, str | None], str]


def negated(text: str, negation: Negation, rng: Random, share: float = 1) -> str:
    """Negate about that share of the verbs that can be found without a parser, and undo the negations there are."""
    pieces = _NEGATED.split(text)  # plain text and negated auxiliaries, by turns
    pieces[0::2] = [_negate_verbs(piece, negation, rng, share) for piece in pieces[0::2]]
    pieces[1::2] = [{"ca": "can", "wo": "will"}.get(verb.lower(), verb) for verb in pieces[1::2]]
    return "".join(pieces)


def with_opposites(text: str, rng: Random, share: float = 1) -> str:
    def swap(word: re.Match[str]) -> str:
        choices = OPPOSITES.get(word[0].lower())
        if not choices or rng.random() >= share:
            return word[0]
        return rng.choice(choices).capitalize() if word[0].istitle() else rng.choice(choices)

    return _WORD.sub(swap, text)


def _negate_verbs(text: str, negation: Negation, rng: Random, share: float) -> str:
    before = ""

    def negate(match: re.Match[str]) -> str:
        nonlocal before
        previous, word, before = before, match[0], match[0].lower()
        if word in AUXILIARIES:
            plain = None
        elif word in VERBS and previous and previous not in _BEFORE_NOUNS:
            plain = VERBS[word]
        elif previous in _SUBJECTS and word in VERBS.values():
            plain = word
        else:
            return word
        return negation(word, plain) if rng.random() < share else word

    return _WORD.sub(negate, text)
