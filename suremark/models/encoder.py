"""A transformers encoder, or a decoder used as one, run through its own forward pass on texts grouped by length."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from suremark.inputs.texts import Passage
from suremark.models.adapter import Adapter
from suremark.models.backbone import fingerprint, plain_features
from suremark.models.detectors import padded, text_features
from suremark.models.hub import Pretrained
from suremark.models.linear import use_onednn
from suremark.models.lora import Lora, accept_adapters, adapted
from suremark.models.onnx import Examples, Session
from suremark.models.runtime import Runtime

LENGTH_STEP = 8
POOLED_TOGETHER = 32
PRETRAINING_LENGTH = 512
HIDDEN_IN_TRAINING = 0.1  # the share of tokens masked out at each step, in place of dropout


def hub_name(name: str) -> str:
    return name


def load(pretrained: Pretrained, runtime: Runtime, fingerprinted: bool = True) -> "Encoder":
    """The fingerprint of a large encoder takes seconds, and only an item's versions need it."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # In bf16 on a CPU, plain matrix products are faster than the fused attention kernel.
    options = {"attn_implementation": "eager"} if runtime.device == "cpu" or runtime.engine == "onnx" else {}
    network = transformers.AutoModel.from_pretrained(pretrained.folder, dtype=torch.float32, **options)
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network.config.use_cache = False  # a decoder would keep its keys and values, to go on writing from
    if hasattr(network, "pooler"):  # unused, and random where the checkpoint lacks one
        network.pooler = None
    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained.folder, split_special_tokens=True)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one where files are missing
        raise OSError("it has no vocabulary file")
    digest = fingerprint(network, json.dumps(tokenizer.get_vocab(), sort_keys=True)) if fingerprinted else ""
    encoder = Encoder(pretrained, network, tokenizer, runtime, digest)
    # A network that cannot run our way is refused here, and not in the middle of training or scoring.
    encoder.features(encoder.passages(["a", "a a"]), [Adapter()] * 2, [0] * 2)
    return encoder


def _window(network: Any, tokenizer: Any) -> int:
    positions = getattr(network.config, "max_position_embeddings", 0)
    if positions <= 0:  # T5 and XLNet have relative positions, and so no limit of their own
        return min(tokenizer.model_max_length, PRETRAINING_LENGTH)
    # SciBERT's tokenizer declares no limit. RoBERTa and its kin number positions from after the padding id.
    offset = getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1
    return min(tokenizer.model_max_length, positions - offset)


def _runs(rows: list[int], most: int) -> Iterator[list[int]]:
    return (rows[start : start + most] for start in range(0, len(rows), most))


class Encoder:
    def __init__(self, pretrained: Pretrained, network: Any, tokenizer: Any, runtime: Runtime, digest: str) -> None:
        self.pretrained, self.tokenizer, self.runtime = pretrained, tokenizer, runtime
        self.fingerprint = digest
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        runtime.cast(network)
        self.width: int = 2 * network.config.hidden_size
        self.lora_width = self.width
        self.window = _window(network, tokenizer)
        self.lora_layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
        use_onednn(network)
        accept_adapters(network, self.lora_layers)
        self._run: Callable[..., Tensor] = self._states
        if runtime.engine == "onnx":
            self._run = Session(network, self.lora_layers, self._states, self._examples(), runtime)

    def passages(self, texts: Sequence[str]) -> list[Passage]:
        if not texts:
            return []
        encoded = self.tokenizer(list(texts), truncation=False, padding=False, return_attention_mask=False)
        return [Passage(text, tokens) for text, tokens in zip(texts, encoded["input_ids"], strict=True)]

    @torch.no_grad()
    def features(self, inputs: Sequence[Passage], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """A text has only one view."""
        passes = self._passes(inputs, adapters)
        parts = [(rows, text_features(states, real, adapters[rows[0]].detectors)) for rows, states, real in passes]
        return self._gathered(len(inputs), parts)

    @torch.no_grad()
    def states(self, inputs: Sequence[Passage], adapter: Adapter, view: int) -> list[Tensor]:
        """For each text, a row for each token."""
        found = {}
        for rows, states, _ in self._passes(inputs, [adapter] * len(inputs)):
            for row, own in zip(rows, states.cpu(), strict=True):
                found[row] = own[: inputs[row].length].to(self.runtime.dtype, copy=True)
        return [found[row] for row in range(len(inputs))]

    @torch.no_grad()
    def features_of(self, states: Sequence[Tensor], adapter: Adapter) -> Tensor:
        parts, detectors = [], adapter.to(self.runtime).detectors
        for rows in _runs(sorted(range(len(states)), key=lambda row: len(states[row])), POOLED_TOGETHER):
            parts.append((rows, text_features(*padded([states[row] for row in rows], self.runtime), detectors)))
        return self._gathered(len(states), parts)

    def training_features(self, inputs: Sequence[Passage], base: Adapter) -> Tensor:
        ids, real = self._tensors(inputs, HIDDEN_IN_TRAINING)
        return text_features(self._states(ids, real, base.lora), real, base.detectors)

    def embedding(self, inputs: Sequence[Passage], adapters: Sequence[Adapter], features: Tensor) -> Tensor:
        """What each text is about. This takes the frozen encoder: LoRA learns to ignore what is off topic."""
        frozen, again = features[:, : self.width].clone(), [row for row, one in enumerate(adapters) if one.lora]
        frozen[again] = plain_features(self, [inputs[row] for row in again], Adapter())
        return nn.functional.normalize(frozen[:, : self.width // 2], dim=1)

    def standalone(self, adapter: Adapter) -> tuple[Callable[..., Tensor], Examples]:
        def encode(ids: Tensor, real: Tensor) -> Tensor:
            return text_features(self._states(ids, real, adapter.lora), real, adapter.detectors)

        return encode, self._examples()

    def _passes(
        self, inputs: Sequence[Passage], adapters: Sequence[Adapter]
    ) -> Iterator[tuple[Sequence[int], Tensor, Tensor]]:
        """For each forward pass, its rows, their tokens' states, and which of those tokens are real."""
        # A pass has one adapter: some encoders, such as DeBERTa, also run their layers on what all rows share.
        alike = defaultdict(list)
        for row, passage in enumerate(inputs):
            alike[id(adapters[row]), self._padded_length(passage)].append(row)
        for (_, length), group in alike.items():
            for rows in _runs(group, max(1, self.runtime.tokens_per_pass // length)):
                ids, real = self._tensors([inputs[row] for row in rows])
                yield rows, self._run(ids, real, adapters[rows[0]].lora).to(real.device), real

    def _gathered(self, count: int, parts: Sequence[tuple[Sequence[int], Tensor]]) -> Tensor:
        """Only here does the host wait for the device."""
        features = torch.zeros(count, max((part.shape[1] for _, part in parts), default=self.width))
        for rows, part in parts:
            features[list(rows), : part.shape[1]] = part.cpu()
        return features

    def _examples(self) -> Examples:
        ids, real = self._tensors(self.passages(["a", "a a", "a a a"]))
        return {"input_ids": (ids, 2), "attention_mask": (real, 2)}

    def _padded_length(self, passage: Passage) -> int:
        """Set by the text alone, so that its result does not depend on the longest text beside it."""
        return min(-(-len(passage.tokens) // LENGTH_STEP) * LENGTH_STEP, self.window)

    def _tensors(self, passages: Sequence[Passage], hidden: float = 0) -> tuple[Tensor, Tensor]:
        length, pad = max(map(self._padded_length, passages)), self.tokenizer.pad_token_id or 0  # it is masked
        ids = torch.tensor([p.tokens + [pad] * (length - len(p.tokens)) for p in passages])
        real = torch.arange(length) < torch.tensor([len(p.tokens) for p in passages])[:, None]
        if hidden:
            real[:, 1:] &= torch.rand(len(passages), length - 1) >= hidden
        return self.runtime.put(ids), self.runtime.put(real)

    def _states(self, ids: Tensor, real: Tensor, lora: Lora) -> Tensor:
        with adapted(lora):
            return self.network(input_ids=ids, attention_mask=real.long()).last_hidden_state.float()
