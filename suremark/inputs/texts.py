"""A written response as the model sees it, and as it is compared with other texts."""

import re
import unicodedata
from dataclasses import dataclass

# Apostrophes, soft hyphens, zero-width characters and accents: none of these divides a word.
_WITHIN_WORDS = re.compile("['`\u2018\u2019\u02bc\u00ad\u200b-\u200d\ufeff\u0300-\u036f]")
_BETWEEN_WORDS = re.compile(r"[\W_]+")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])(?<!Mr\.)(?<!Mrs\.)(?<!Ms\.)(?<!Dr\.)(?:\s|(?=[A-Z][a-z ]))")
_UNSPACED = re.compile(r"(?<!\S)\S{60,}")  # such as Chinese, or a link: it would drown the words beside it
NORMALISED = 256  # characters at a time
SHORTEST_SENTENCE, LONGEST_SENTENCE, OVERLAP = 3, 40, 12  # in words


@dataclass(frozen=True)
class Passage:
    text: str
    tokens: list[int]

    @property
    def length(self) -> int:
        return len(self.tokens)

    @property
    def identity(self) -> str:
        return words(self.text) or self.text


def words(text: str) -> str:
    """The text's words with one space between them, without case, accents, apostrophes or punctuation."""
    folded = text.replace("\u00b4", "").casefold()
    # Normalising sorts each run of combining marks in quadratic time. Their order is lost below in any case.
    pieces = (unicodedata.normalize("NFKD", folded[k : k + NORMALISED]) for k in range(0, len(folded), NORMALISED))
    return _BETWEEN_WORDS.sub(" ", _WITHIN_WORDS.sub("", "".join(pieces))).strip()


def sentences(text: str) -> list[str]:
    """The text in pieces of about a sentence. A run-on is cut into pieces that overlap, since it may turn anywhere.

    Long runs without a space come last, each as a piece of its own.
    """
    pieces, pending = [], list[str]()
    for sentence in _SENTENCE_END.split(_UNSPACED.sub("\n", text)):
        pending += sentence.split()
        if len(pending) >= SHORTEST_SENTENCE:  # a list's "1." goes with what follows
            starts = range(0, max(1, len(pending) - OVERLAP), LONGEST_SENTENCE - OVERLAP)
            pieces += [" ".join(pending[start : start + LONGEST_SENTENCE]) for start in starts]
            pending = []
    return [*pieces, *([" ".join(pending)] if pending else []), *_UNSPACED.findall(text)]
