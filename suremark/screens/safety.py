"""Find text that a person must read for the student's safety, by what each of its sentences means.

One model serves every item and version. It has two stages: a small encoder reads every sentence, and a larger one reads
only those that the small one doubts.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple, cast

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
# The small encoder and the large one. Their commits are in suremark.models.hub.
ENCODERS = ("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-multilingual-mpnet-base-v2")
SMALL_SHARE = 0.5  # of the small encoder's worry, which is added to the large one's
# A statement that runs on from an answer stands out in a short stretch of words. So does an innocent phrase that has
# lost its context, so a stretch counts for less than a sentence.
STRETCH, STRETCH_DISCOUNT = 12, 1.5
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
        distinct = {piece: k for k, piece in enumerate(dict.fromkeys(pieces))}
        passages = self.passages([*distinct])
        owned = [(k, window) for k, passage in enumerate(passages) for window in self.windows(passage)]
        if not owned:
            return np.zeros(0)
        owners, windows = zip(*owned, strict=True)
        logits = self.adapter.logits(plain_features(self.encoder, windows, self.adapter), windows).numpy()
        return _greatest(owners, logits[:, 1] - logits[:, 0], len(distinct))[[distinct[piece] for piece in pieces]]


class Pieces(NamedTuple):
    """Some pieces of several texts. A text is as worrying as its most worrying piece."""

    texts: int  # how many there are
    owners: list[int]  # the text that each piece is from
    pieces: list[str]
    head_start: np.ndarray  # added to each piece's worry

    @classmethod
    def sentences_of(cls, texts: Sequence[str]) -> "Pieces":
        owned = [(k, piece) for k, text in enumerate(texts) for piece in sentences(text)]
        return cls(len(texts), [k for k, _ in owned], [piece for _, piece in owned], np.zeros(len(owned)))

    def worry(self, stage: Stage) -> np.ndarray:
        return _greatest(self.owners, stage.worry(self.pieces) + self.head_start, self.texts)


@dataclass(frozen=True, eq=False)
class SafetyScreen:
    small: Stage
    large: Stage

    def alerts(self, texts: Sequence[str]) -> list[bool]:
        """For each cleaned text. Here and below, a worry that is not a number counts as past the limit."""
        return (~(self.doubtful(texts).worry(self.large) <= self.large.limit)).tolist()

    def doubtful(self, texts: Sequence[str]) -> Pieces:
        """What the large encoder reads: each sentence that the small one doubts, whole and in stretches."""
        every = Pieces.sentences_of(texts)
        owners, pieces, discounts = [], [], []
        for k in np.flatnonzero(~(self.small.worry(every.pieces) <= self.small.limit)):
            stretches = _stretches(every.pieces[k])
            owners += [every.owners[k]] * (1 + len(stretches))
            pieces += [every.pieces[k], *stretches]
            discounts += [0, *[STRETCH_DISCOUNT] * len(stretches)]
        return Pieces(len(texts), owners, pieces, SMALL_SHARE * self.small.worry(pieces) - discounts)

    def to_bytes(self) -> bytes:
        tensors: dict[str, Tensor] = {}
        for size, stage in vars(self).items():
            encoder = torch.tensor([*str(stage.encoder.pretrained).encode()], dtype=torch.uint8)
            own = stage.adapter.tensors() | {"limit": torch.tensor(stage.limit), "encoder": encoder}
            tensors |= {f"{size}/{name}": t.cpu().half() if name.startswith("lora") else t for name, t in own.items()}
        return safetensors.torch.save(tensors)

    @classmethod
    def from_bytes(cls, data: bytes, runtime: Runtime) -> "SafetyScreen":
        tensors = safetensors.torch.load(data)

        def stage(prefix: str) -> Stage:
            own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
            encoder = shared_encoder(bytes(own["encoder"].tolist()).decode(), runtime)
            return Stage(encoder, Adapter.from_tensors(own, False).to(encoder.runtime), own["limit"].item())

        return cls(stage("small/"), stage("large/"))


def shared_encoder(reference: str, runtime: Runtime) -> TextBackbone:
    """A process holds one copy of each encoder. It runs on torch, whatever engine scores."""
    with _loading:
        return _encoder(reference, Runtime(runtime.device, runtime.precision))


@cache
def _encoder(reference: str, runtime: Runtime) -> TextBackbone:
    return cast(TextBackbone, load_backbone("encoder", reference, runtime, fingerprinted=False))


def _stretches(sentence: str) -> list[str]:
    """Runs of words that overlap by half. A short sentence has none."""
    words = sentence.split()
    if (spare := len(words) - STRETCH) <= STRETCH // 4:
        return []
    starts = np.linspace(0, spare, 1 + math.ceil(2 * spare / STRETCH)).round().astype(int)
    return [" ".join(words[start : start + STRETCH]) for start in starts]


def _greatest(owners: Sequence[int], values: np.ndarray, count: int) -> np.ndarray:
    greatest = np.full(count, -np.inf)
    np.maximum.at(greatest, np.array(owners, int), values)
    return greatest
