"""A written response as the model sees it, and as it is compared with other texts."""

import re
import unicodedata
from dataclasses import dataclass

# Apostrophes, soft hyphens, zero-width characters and accents: none of these divides a word.
_WITHIN_WORDS = re.compile("['`\u2018\u2019\u02bc\u00ad\u200b-\u200d\ufeff\u0300-\u036f]")
_BETWEEN_WORDS = re.compile(r"[\W_]+")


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
    plain = _WITHIN_WORDS.sub("", unicodedata.normalize("NFKD", text.replace("\u00b4", "").casefold()))
    return _BETWEEN_WORDS.sub(" ", plain).strip()
