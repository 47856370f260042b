"""A transformers encoder, run through its own forward pass on texts grouped by length."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from suremark.inputs.texts import Passage
from suremark.models.adapter import Adapter
from suremark.models.backbone import fingerprint
from suremark.models.hub import Pretrained
from suremark.models.linear import use_onednn
from suremark.models.lora import Lora, accept_adapters, adapted
from suremark.models.onnx import Examples, Session
from suremark.models.runtime import Runtime

LENGTH_STEP = 8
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


class Encoder:
    def __init__(self, pretrained: Pretrained, network: Any, tokenizer: Any, runtime: Runtime, digest: str) -> None:
        self.pretrained, self.tokenizer, self.runtime = pretrained, tokenizer, runtime
        self.fingerprint = digest
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        runtime.cast(network)
        self.width: int = 2 * network.config.hidden_size
        self.window = _window(network, tokenizer)
        self.lora_layers = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
        use_onednn(network)
        accept_adapters(network, self.lora_layers)
        self._run: Callable[..., Tensor] = self._pooled
        if runtime.engine == "onnx":
            self._run = Session(network, self.lora_layers, self._pooled, self._examples(), runtime)

    def passages(self, texts: Sequence[str]) -> list[Passage]:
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
        order, parts = [], [torch.empty(0, self.width)]
        for (_, length), rows in alike.items():
            step = max(1, self.runtime.tokens_per_pass // length)
            for start in range(0, len(rows), step):
                order += (part := rows[start : start + step])
                parts.append(self._run(*self._tensors([inputs[row] for row in part]), adapters[part[0]].lora))
        # Only now does the host wait for the device.
        return torch.cat([part.cpu() for part in parts])[torch.tensor(order, dtype=torch.long).argsort()]

    def training_features(self, inputs: Sequence[Passage], base: Adapter) -> Tensor:
        return self._pooled(*self._tensors(inputs, HIDDEN_IN_TRAINING), base.lora)

    def embedding(self, inputs: Sequence[Passage], features: Tensor) -> Tensor:
        """What each text is about. This takes the frozen encoder: an adapter learns to ignore what is off topic."""
        frozen = self.features(inputs, [Adapter()] * len(inputs), [0] * len(inputs))
        return nn.functional.normalize(frozen[:, : self.width // 2], dim=1)

    def standalone(self, adapter: Adapter) -> tuple[Callable[..., Tensor], Examples]:
        return lambda ids, real: self._pooled(ids, real, adapter.lora), self._examples()

    def _examples(self) -> Examples:
        ids, real = self._tensors(self.passages(["a", "a a", "a a a"]))
        return {"input_ids": (ids, 2), "attention_mask": (real, 2)}

    def _padded_length(self, passage: Passage) -> int:
        """Set by the text alone, so that its result does not depend on the longest text beside it."""
        return min(-(-len(passage.tokens) // LENGTH_STEP) * LENGTH_STEP, self.window)

    def _tensors(self, passages: Sequence[Passage], hidden: float = 0) -> tuple[Tensor, Tensor]:
        length, pad = max(map(self._padded_length, passages)), self.tokenizer.pad_token_id
        ids = torch.tensor([p.tokens + [pad] * (length - len(p.tokens)) for p in passages])
        real = torch.arange(length) < torch.tensor([len(p.tokens) for p in passages])[:, None]
        if hidden:
            real[:, 1:] &= torch.rand(len(passages), length - 1) >= hidden
        return self.runtime.put(ids), self.runtime.put(real)

    def _pooled(self, ids: Tensor, real: Tensor, lora: Lora) -> Tensor:
        with adapted(lora):
            states = self.network(input_ids=ids, attention_mask=real.long()).last_hidden_state.float()
        mask = real[:, :, None]
        # The mean says what the answer is about; the maximum keeps an idea that a long answer mentions once.
        return torch.cat([(states * mask).sum(1) / mask.sum(1), states.masked_fill(~mask, -torch.inf).amax(1)], dim=1)
