"""Find text that a person must read for the student's safety, by what each of its sentences means.

One model serves every item and version. It has stages: a small encoder reads every sentence, and a larger one reads
only those that the small one doubts.
"""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import cast

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from suremark.inputs.texts import Passage, sentences
from suremark.models.adapter import Adapter
from suremark.models.backbone import TextBackbone, plain_features
from suremark.models.families import load_backbone
from suremark.models.runtime import Runtime

BUILT_IN = files(__package__).joinpath("safety.safetensors")
# The encoder of each stage. Their commits are in suremark.models.hub.
ENCODERS = ("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-mpnet-base-v2")
_loading = threading.Lock()


@dataclass(frozen=True)
class Stage:
    encoder: TextBackbone
    adapter: Adapter
    limit: float = 0  # a sentence whose worry is no more than this is ordinary

    def passages(self, pieces: Sequence[str]) -> list[Passage]:
        """One for each piece. Capitals say nothing here, and would hide words from an encoder that heeds them."""
        return self.encoder.passages([piece.lower() for piece in pieces])

    def windows(self, passage: Passage) -> list[Passage]:
        """Text without spaces, such as Chinese, can make one piece longer than the encoder takes."""
        (first, *body, last), room = passage.tokens, self.encoder.window - 2
        return [Passage(passage.text, [first, *body[k : k + room], last]) for k in range(0, max(1, len(body)), room)]

    def worry(self, pieces: Sequence[str]) -> np.ndarray:
        """For each piece of text, the logit of its needing a reader."""
        parts, owners = [], []
        for number, passage in enumerate(self.passages(pieces)):
            parts += (windows := self.windows(passage))
            owners += [number] * len(windows)
        worry = np.full(len(pieces), -np.inf)
        if parts:
            logits = self.adapter.logits(plain_features(self.encoder, parts, self.adapter), parts).numpy()
            np.maximum.at(worry, owners, logits[:, 1] - logits[:, 0])
        return worry


@dataclass(frozen=True, eq=False)
class SafetyScreen:
    stages: Sequence[Stage]

    def alerts(self, texts: Sequence[str]) -> list[bool]:
        """For each cleaned text, whether one of its sentences worries every stage."""
        pieces = list(map(sentences, texts))
        doubtful = list(dict.fromkeys(piece for own in pieces for piece in own))
        for stage in self.stages:
            # Written so that a worry which is not a number raises an alert.
            doubtful = [p for p, worry in zip(doubtful, stage.worry(doubtful), strict=True) if not worry <= stage.limit]
        worrying = set(doubtful)
        return [not worrying.isdisjoint(own) for own in pieces]

    def to_bytes(self) -> bytes:
        tensors: dict[str, Tensor] = {}
        for number, stage in enumerate(self.stages):
            own = stage.adapter.tensors() | {"limit": torch.tensor(stage.limit)}
            tensors |= {f"{number}/{name}": _stored(name, tensor) for name, tensor in own.items()}
        tensors["encoders"] = torch.tensor(
            [*json.dumps([str(s.encoder.pretrained) for s in self.stages]).encode()]
        ).byte()
        return safetensors.torch.save(tensors)

    @classmethod
    def from_bytes(cls, data: bytes, runtime: Runtime) -> "SafetyScreen":
        tensors, stages = safetensors.torch.load(data), []
        for number, reference in enumerate(json.loads(bytes(tensors["encoders"].tolist()))):
            prefix, encoder = f"{number}/", shared_encoder(reference, runtime)
            own = {name.removeprefix(prefix): t.float() for name, t in tensors.items() if name.startswith(prefix)}
            stages.append(Stage(encoder, Adapter.from_tensors(own, False).to(encoder.runtime), own["limit"].item()))
        return cls(stages)


def shared_encoder(reference: str, runtime: Runtime) -> TextBackbone:
    """A process holds one copy of each encoder. It runs on torch, whatever engine scores."""
    with _loading:
        return _encoder(reference, Runtime(runtime.device, runtime.precision))


@cache
def _encoder(reference: str, runtime: Runtime) -> TextBackbone:
    return cast(TextBackbone, load_backbone("encoder", reference, runtime))


def _stored(name: str, tensor: Tensor) -> Tensor:
    return tensor.cpu().half() if name.startswith("lora") else tensor
