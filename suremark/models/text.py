"""A transformers encoder, run through its own forward pass on texts grouped by length."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from suremark.models.adapter import Adapter
from suremark.models.lora import accept_adapters, adapted
from suremark.models.runtime import Runtime
from suremark.models.weights import cached_first, fingerprint

LENGTH_STEP = 8
HIDDEN_IN_TRAINING = 0.1  # the share of tokens masked out at each step, in place of dropout


@dataclass(frozen=True)
class Passage:
    text: str
    tokens: list[int]


def _load_tokenizer(name: str, **options: Any) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one where files are missing
        raise OSError("it has no vocabulary file")
    return tokenizer


class TextBackbone:
    def __init__(self, name: str, runtime: Runtime) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.runtime = runtime
        # In bf16 on a CPU, plain matrix products are faster than the fused attention kernel.
        options = {"attn_implementation": "eager"} if runtime.device == "cpu" else {}
        network = cached_first(transformers.AutoModel.from_pretrained, name, dtype=torch.float32, **options)
        self.tokenizer = cached_first(_load_tokenizer, name)
        if hasattr(network, "pooler"):  # unused, and random where the checkpoint lacks one
            network.pooler = None
        self.fingerprint = fingerprint(network, json.dumps(self.tokenizer.get_vocab(), sort_keys=True))
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        self.network.to(runtime.dtype)
        self.width: int = 2 * network.config.hidden_size
        # SciBERT's tokenizer declares no limit. RoBERTa and its kin number positions from after the padding id.
        offset = getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1
        self.window: int = min(self.tokenizer.model_max_length, network.config.max_position_embeddings - offset)
        self.lora_layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
        accept_adapters(network, self.lora_layers)

    def passages(self, texts: Sequence[str]) -> list[Passage]:
        """Never truncated: the caller compares each length with `window`."""
        if not texts:
            return []
        encoded = self.tokenizer(list(texts), truncation=False, padding=False, return_attention_mask=False)
        return [Passage(text, tokens) for text, tokens in zip(texts, encoded["input_ids"], strict=True)]

    @torch.no_grad()
    def features(self, inputs: Sequence[Passage], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """One row for each (passage, adapter), on the CPU. A text has only one view."""
        # A pass has one adapter: some encoders, such as DeBERTa, also run their layers on what all rows share.
        alike = defaultdict(list)
        for row, passage in enumerate(inputs):
            alike[id(adapters[row]), self._padded_length(passage)].append(row)
        features = torch.empty(len(inputs), self.width)
        for (_, length), rows in alike.items():
            step = max(1, self.runtime.tokens_per_pass // length)
            for start in range(0, len(rows), step):
                part = rows[start : start + step]
                with adapted([adapters[part[0]].lora], [sys.maxsize]):
                    features[part] = self._encode([inputs[row] for row in part], hidden=0).cpu()
        return features

    def training_features(self, inputs: Sequence[Passage], base: Adapter) -> Tensor:
        return self._encode(inputs, HIDDEN_IN_TRAINING)

    def gist(self, inputs: Sequence[Passage], features: Tensor) -> Tensor:
        """What each text is about. This takes the frozen encoder: an adapter learns to ignore what is off topic."""
        frozen = self.features(inputs, [Adapter()] * len(inputs), [0] * len(inputs))
        return nn.functional.normalize(frozen[:, : self.width // 2], dim=1)

    def _padded_length(self, passage: Passage) -> int:
        """Set by the text alone, so that its result does not depend on the longest text beside it."""
        return min(-(-len(passage.tokens) // LENGTH_STEP) * LENGTH_STEP, self.window)

    def _encode(self, passages: Sequence[Passage], hidden: float) -> Tensor:
        length, pad = max(map(self._padded_length, passages)), self.tokenizer.pad_token_id
        ids = torch.tensor([p.tokens + [pad] * (length - len(p.tokens)) for p in passages])
        real = torch.arange(length) < torch.tensor([len(p.tokens) for p in passages])[:, None]
        if hidden:
            real[:, 1:] &= torch.rand(len(passages), length - 1) >= hidden
        ids, real = ids.to(self.runtime.device), real.to(self.runtime.device)
        states = self.network(input_ids=ids, attention_mask=real).last_hidden_state.float()
        mask = real[:, :, None]
        # The mean says what the answer is about; the maximum keeps an idea that a long answer mentions once.
        return torch.cat([(states * mask).sum(1) / mask.sum(1), states.masked_fill(~mask, -torch.inf).amax(1)], dim=1)
