"""Notice a text in a language that an item's model has not learned."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

LEAST_WORDS = 3  # a shorter text, such as a technical term, could be in any language
READ = 1_000  # characters, which are plenty
LEAST_SHARE = 0.05  # of an item's responses, for their language to be one of its own
# Another language must be this probable, and this many times as probable as any of the item's own. Invented words are
# spread thinly over many languages, and poor spelling leaves English far likelier than this.
LEAST_PROBABILITY, LEAST_RATIO = 0.3, 100
NO_LANGUAGE = "zxx"


def common_languages(texts: Iterable[str]) -> list[str]:
    """The ISO 639 codes of the languages that many of the texts are in."""
    counts = Counter(_identifier().classify(text[:READ].lower())[0] for text in texts if _long_enough(text))
    return sorted(code for code, count in counts.items() if count >= LEAST_SHARE * counts.total())


def is_in_another(text: str, languages: Collection[str]) -> bool:
    """False where the item's languages are not known."""
    if not languages or not _long_enough(text):
        return False
    text = text[:READ].lower()
    likeliest, probability = _identifier().classify(text)
    if likeliest in (*languages, NO_LANGUAGE) or probability < LEAST_PROBABILITY:
        return False
    return all(LEAST_RATIO * p < probability for code, p in _identifier().rank(text) if code in languages)


def _long_enough(text: str) -> bool:
    """Some scripts put no spaces between words."""
    return len(text.split()) >= LEAST_WORDS or sum(c.isalpha() and c > "\u0e00" for c in text) >= 2 * LEAST_WORDS


@cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
