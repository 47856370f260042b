"""Replace one word with a masked language model's guess."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from suremark.models.runtime import Runtime
from suremark.models.weights import cached_first
from suremark_training.augmentation.meaning import WORD, guarded
from suremark_training.augmentation.remedy import TRIES, Need, Synthetic, Unavailable

MODEL = "distilbert/distilbert-base-uncased"
GUESSES = 5
CONTEXT = 100  # characters on each side of the word


def is_downloaded() -> bool:
    return isinstance(try_to_load_from_cache(MODEL, "model.safetensors"), str)


def substitute(need: Need, rng: np.random.Generator) -> list[Synthetic]:
    def variants() -> Iterator[Synthetic]:
        for row in np.resize(need.rare, TRIES * need.variants_wanted).tolist():
            text = need.texts[row]
            places = [match for match in WORD.finditer(text) if _replaceable(match[0])]
            if places:
                place = places[rng.integers(len(places))]
                before, after = text[: place.start()], text[place.end() :]
                guesses = [w for w in _guesses(before[-CONTEXT:], after[:CONTEXT]) if w != place[0].lower()]
                if guesses:
                    yield need.row("substitute", [row], before + str(rng.choice(guesses)) + after)

    return need.novel(variants(), need.variants_wanted)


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
    try:
        dtype = runtime.dtype if runtime.device == "cpu" else torch.float32
        model = cached_first(transformers.AutoModelForMaskedLM.from_pretrained, MODEL, dtype=dtype)
        return cached_first(transformers.AutoTokenizer.from_pretrained, MODEL), model.eval()
    except OSError:
        raise Unavailable(f"substitute needs a language model. With a connection, run `hf download {MODEL}`.") from None
