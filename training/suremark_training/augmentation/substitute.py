"""Replace one word with a masked language model's guess."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from suremark.models import hub
from suremark.models.runtime import Runtime
from suremark_training.augmentation.meaning import WORD, guarded
from suremark_training.augmentation.remedy import TRIES, RareLevel, Synthetic

MODEL = "distilbert/distilbert-base-uncased"
GUESSES = 5
CONTEXT = 100  # characters on each side of the word


def substitute(rare: RareLevel, rng: np.random.Generator) -> list[Synthetic]:
    def variants() -> Iterator[Synthetic]:
        for row in np.resize(rare.rows, TRIES * rare.variants_wanted).tolist():
            text = rare.texts[row]
            places = [match for match in WORD.finditer(text) if _replaceable(match[0])]
            if places:
                place = places[rng.integers(len(places))]
                before, after = text[: place.start()], text[place.end() :]
                guesses = [w for w in _guesses(before[-CONTEXT:], after[:CONTEXT]) if w != place[0].lower()]
                if guesses:
                    yield rare.synthetic("substitute", [row], before + str(rng.choice(guesses)) + after)

    return rare.novel(variants(), rare.variants_wanted)


def _replaceable(word: str) -> bool:
    return word.isalpha() and len(word) > 2 and word.lower() not in ENGLISH_STOP_WORDS and not guarded(word)


@lru_cache(maxsize=2**14)
@torch.no_grad()
def _guesses(before: str, after: str) -> list[str]:
    tokenizer, model = _language_model()
    left, right = tokenizer([before, after], add_special_tokens=False)["input_ids"]
    ids = [tokenizer.cls_token_id, *left, tokenizer.mask_token_id, *right, tokenizer.sep_token_id]
    best = model(torch.tensor([ids])).logits[0, 1 + len(left)].topk(GUESSES).indices
    return [word for word in tokenizer.convert_ids_to_tokens(best.tolist()) if _replaceable(word)]


@cache
def _language_model() -> tuple[Any, Any]:
    runtime = Runtime.detect("torch")
    folder, dtype = hub.fetch(MODEL).folder, runtime.dtype if runtime.device == "cpu" else torch.float32
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder, dtype=dtype)
    return transformers.AutoTokenizer.from_pretrained(folder), model.eval()
