"""What scoring and fitting need from a pretrained network, whatever its family."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from torch import Tensor, nn

from suremark.inputs import ModelInput
from suremark.inputs.texts import Passage
from suremark.models.adapter import Adapter
from suremark.models.hub import Pretrained
from suremark.models.onnx import Examples
from suremark.models.runtime import Runtime


class Backbone(Protocol):
    """`inputs` are of the one type of ModelInput that the family reads."""

    pretrained: Pretrained
    network: nn.Module
    runtime: Runtime
    fingerprint: str
    width: int  # of a row of features, before any that detectors add
    lora_width: int  # how many of them a head reads when it is trained together with LoRA
    lora_layers: list[str]

    def features(self, inputs: Sequence[Any], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """One row for each (input, adapter, view), on the CPU. Rows are padded with zeros to the widest."""

    def states(self, inputs: Sequence[Any], adapter: Adapter, view: int) -> list[Tensor]:
        """The costly half of `features`, in a form to keep. Of the adapter, only its LoRA and `skip_blank` count."""

    def features_of(self, states: Sequence[Tensor], adapter: Adapter) -> Tensor:
        """The cheap half."""

    def training_features(self, inputs: Sequence[Any], base: Adapter) -> Tensor:
        """The features of a random variation of each input, with gradients."""

    def embedding(self, inputs: Sequence[Any], adapters: Sequence[Adapter], features: Tensor) -> Tensor:
        """What each input is about, for telling whether it is like the training responses."""

    def standalone(self, adapter: Adapter) -> tuple[Callable[..., Tensor], Examples]:
        """The features as a function of plain tensors, with examples of those."""


class ImageBackbone(Backbone, Protocol):
    size: int  # the side of the square page that it takes, in pixels


class TextBackbone(Backbone, Protocol):
    window: int  # the most tokens that it takes

    def passages(self, texts: Sequence[str]) -> list[Passage]:
        """Never truncated: the caller compares each length with `window`."""


def plain_features(backbone: Backbone, inputs: Sequence[ModelInput], adapter: Adapter, view: int = 0) -> Tensor:
    """One view of each input, all under one adapter."""
    return backbone.features(inputs, [adapter] * len(inputs), [view] * len(inputs))


def fingerprint(network: nn.Module, extra: str = "") -> str:
    """Of the fp32 weights, whatever file held them and whatever the library calls each one."""
    digests = sorted(
        hashlib.sha256(weights.detach().contiguous().numpy().data).digest() for weights in network.parameters()
    )
    return hashlib.sha256(b"".join([*digests, extra.encode()])).hexdigest()
