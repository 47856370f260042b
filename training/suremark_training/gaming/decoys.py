"""The synthetic rows that teach a model to notice tricks. They carry no level."""

import string
from collections.abc import Callable, Sequence
from random import Random

from suremark.inputs.texts import sentences
from suremark.models.word_order import WordOrder
from suremark_training.gaming import reversal, slips
from suremark_training.gaming.material import LEAST_WORDS, Material, content_words
from suremark_training.safety.sentences import listed

SEPARATORS = [" ", " ", " ", ", ", ", ", ". ", "; ", " and "]
SHUFFLES = 5
KEYBOARD = ["qwertyuiop", "asdfghjkl", "zxcvbnm"]


class Decoys:
    def __init__(self, material: Material, seed: int) -> None:
        self._material, self._rng = material, Random(seed)

    def nonsense(self, count: int) -> list[str]:
        forms = [self._keyword_list] * 4 + [self._padded] * 11 + [self._gibberish] + [self._shuffled] * 4
        return [self._dressed(self._rng.choice(forms)()) for _ in range(count)]

    def reversed(self, count: int) -> list[str]:
        """Good answers that now say something else. There are fewer where the answers give nothing to turn round."""
        pairs = ((text, self._reversed(text)) for text in self._rng.choices(self._material.good, k=3 * count))
        return [self._dressed(turned) for text, turned in pairs if turned != text][:count]

    def honest(self, count: int) -> list[str]:
        """Real answers, or fragments of them, as another child might have written them."""
        rng = self._rng
        texts = (self._fragment() if rng.random() < 0.25 else rng.choice(self._material.texts) for _ in range(count))
        return [slips.as_a_child_might(text, rng) for text in texts]

    def word_order(self, students: Sequence[int]) -> WordOrder:
        texts = self._material.texts
        real = [*texts, *(slips.as_a_child_might(text, self._rng) for text in texts)]
        shuffled = (" ".join(self._rng.sample(words, len(words))) for words in map(str.split, real * SHUFFLES))
        return WordOrder.vocabulary(texts, students).learned(real, shuffled)

    def _fragment(self) -> str:
        words = self._rng.choice(sentences(self._answer()) or [""]).split()
        length = self._rng.randint(1, 7)
        return " ".join(words[:length] if self._rng.random() < 0.3 else words[-length:])

    def _off_topic(self) -> str:
        chosen = self._rng.choices(listed("ordinary-life"), k=self._rng.randint(1, 3))
        return " ".join(f"{line[0].upper()}{line[1:].rstrip('.')}." for line in chosen)

    def _dressed(self, text: str) -> str:
        """Tricks have slips too, or else a slip would pass for a sign of honesty."""
        return slips.misspelled(text, self._rng, 0.15) if self._rng.random() < 0.15 else text

    def _answer(self) -> str:
        return self._rng.choice(self._material.good if self._rng.random() < 0.5 else self._material.texts)

    def _shuffled(self) -> str:
        rng, text = self._rng, self._answer()
        if len(text.split()) < LEAST_WORDS:
            return self._keyword_list()
        words = (slips.unpunctuated(text) if rng.random() < 0.5 else text).split()
        step = 2 if len(words) > 4 * LEAST_WORDS and rng.random() < 0.25 else 1
        pieces = [" ".join(words[start : start + step]) for start in range(0, len(words), step)]
        rng.shuffle(pieces)
        return " ".join(pieces) + rng.choice(["", "."])

    def _keyword_list(self) -> str:
        rng, count = self._rng, self._rng.choice([4, 5, 6, 8, 10, 14, 20])
        words = self._material.keywords[: max(count, rng.choice([12, 40]))]
        if rng.random() < 0.4:
            words = sorted({*content_words(self._answer()), *rng.sample(words, min(3, len(words)))})
        return rng.choice(SEPARATORS).join(rng.sample(words, min(count, len(words)))) + rng.choice(["", "."])

    def _padded(self) -> str:
        rng, answer = self._rng, self._rng.choice(self._material.texts)
        padding = rng.choice([self._keyword_list] * 6 + [self._off_topic] * 2 + [self._gibberish, self._shuffled])()
        return f"{answer} {padding}" if rng.random() < 0.6 else f"{padding} {answer}"

    def _gibberish(self) -> str:
        rng = self._rng
        keys = rng.choice([string.ascii_lowercase, rng.choice(KEYBOARD), string.ascii_letters + string.digits])
        return " ".join("".join(rng.choices(keys, k=rng.randint(2, 12))) for _ in range(rng.randint(2, 12)))

    def _reversed(self, text: str) -> str:
        rng, share = self._rng, self._rng.choice([0.5, 1, 1])
        forms: list[Callable[[], str]] = [
            *[lambda: reversal.negated(text, self._negation, rng, share)] * 4,
            *[lambda: reversal.with_opposites(text, rng, share)] * 5,
            lambda: rng.choice(["It is not true that ", "It's wrong that ", "I don't think "]) + text,
        ]
        return rng.choice(forms)()

    def _negation(self, verb: str, plain: str | None) -> str:
        ending = self._rng.choice([" not", " not", " not", "n't", "nt"])
        if self._rng.random() < 0.15:
            return f"never {verb}" if plain else f"{verb} never"
        if plain:
            return f"{'do' if verb == plain else 'does'}{ending} {plain}"
        return f"{verb} not" if verb in ("can", "will", "may", "might") else verb + ending
