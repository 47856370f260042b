"""ALP: new responses from a head-lexicalised probabilistic grammar of one level's responses."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from suremark_training.augmentation import wordnet
from suremark_training.augmentation.meaning import guarded, pivotal
from suremark_training.augmentation.remedy import TRIES, RareLevel, Synthetic, Unavailable

SWAP = 0.5  # the chance of replacing a subtree that has a compatible one
SYNONYM = 0.15
BASE_FORMS = {"NN", "VB", "JJ", "RB"}  # WordNet's words are uninflected, so only these can take one


@cache
def parser() -> Any:
    wordnet.folder()
    try:
        import nltk  # noqa: F401  # so that its absence gets the same advice
        import spacy

        return spacy.load("en_core_web_sm", exclude=["ner"])
    except (ImportError, OSError):
        raise Unavailable(
            'alp needs a parser. Run `pip install ".[alp]"` in the Suremark folder, then '
            "`python -m spacy download en_core_web_sm`."
        ) from None


@dataclass(frozen=True)
class Subtree:
    row: int
    head: Any  # a spaCy token


class Grammar:
    """Rules of the form `governor's word -> role(head word)`, with probabilities counted from the parses."""

    def __init__(self, parses: dict[int, Any]) -> None:
        self._rules: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._subtrees: dict[tuple[str, str, str], list[Subtree]] = defaultdict(list)
        for row, parse in parses.items():
            for token in parse:
                if _movable(token):
                    self._rules[token.head.lemma_.lower(), token.dep_][token.lemma_.lower()] += 1
                    self._subtrees[token.dep_, token.tag_, token.lemma_.lower()].append(Subtree(row, token))

    def alternative(self, token: Any, rng: np.random.Generator) -> Subtree | None:
        """Another subtree in the same role whose head is the same word, a synonym, or one that this governor takes."""
        lemma = token.lemma_.lower()
        heads = Counter([lemma, *wordnet.synonyms(lemma, token.pos_)])
        if token.dep_ != "ROOT":
            heads += self._rules[token.head.lemma_.lower(), token.dep_]
        choices, weights = [], []
        for head, count in heads.items():
            subtrees = [s for s in self._subtrees[token.dep_, token.tag_, head] if s.head.doc is not token.doc]
            choices += subtrees
            weights += [count / len(subtrees) for _ in subtrees]
        return choices[rng.choice(len(choices), p=np.divide(weights, sum(weights)))] if choices else None


def alp(rare: RareLevel, rng: np.random.Generator) -> list[Synthetic]:
    parses = {row: _parse(rare.texts[row]) for row in rare.rows}
    grammar = Grammar(parses)

    def expand(token: Any, parents: list[int], may_swap: bool) -> Iterator[str]:
        if may_swap and _movable(token) and rng.random() < SWAP and (other := grammar.alternative(token, rng)):
            parents.append(other.row)
            yield "".join(expand(other.head, parents, False)).rstrip() + token.right_edge.whitespace_
            return
        for child in token.lefts:
            yield from expand(child, parents, may_swap)
        yield _word(token, rng) + token.whitespace_
        for child in token.rights:
            yield from expand(child, parents, may_swap)

    def variants() -> Iterator[Synthetic]:
        for row in np.resize(rare.rows, TRIES * rare.variants_wanted).tolist():
            parents = [row]
            text = "".join(piece for sentence in parses[row].sents for piece in expand(sentence.root, parents, True))
            if pivotal(text) == pivotal(rare.texts[row]):
                yield rare.synthetic("alp", dict.fromkeys(parents), text)

    return rare.novel(variants(), rare.variants_wanted)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Any:
    return parser()(text)


def _movable(token: Any) -> bool:
    """A phrase that holds no guarded word, and is not itself being negated or compared."""
    phrase = token.doc[token.left_edge.i : token.right_edge.i + 1].text
    governor = token.head
    in_scope = pivotal(governor.text) or any(child.dep_ == "neg" for child in governor.children)
    return token.pos_ in wordnet.PARTS_OF_SPEECH and not guarded(phrase) and not in_scope


def _word(token: Any, rng: np.random.Generator) -> str:
    if token.tag_ in BASE_FORMS and not token.is_stop and not guarded(token.text) and rng.random() < SYNONYM:
        choices = [word for word in wordnet.synonyms(token.lower_, token.pos_) if not guarded(word)]
        if choices:
            return str(rng.choice(choices))
    return str(token.text)
