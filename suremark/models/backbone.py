"""What scoring and fitting need from a pretrained network, for either kind of response."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from torch import Tensor

from suremark.errors import SuremarkError
from suremark.models.adapter import Adapter
from suremark.models.onnx import Examples
from suremark.models.runtime import Runtime


class Backbone(Protocol):
    network: Any
    runtime: Runtime
    fingerprint: str
    width: int
    lora_layers: list[str]

    def features(self, inputs: Sequence[Any], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor: ...

    def training_features(self, inputs: Sequence[Any], base: Adapter) -> Tensor: ...

    def gist(self, inputs: Sequence[Any], features: Tensor) -> Tensor: ...

    def standalone(self, adapter: Adapter) -> tuple[Callable[..., Tensor], Examples]:
        """The features as a function of plain tensors, with examples of those."""


def load_backbone(kind: str, name: str, runtime: Runtime) -> Backbone:
    """Imports only the library that this kind needs: each takes seconds."""
    try:
        if kind == "drawing":
            from suremark.models.vision import DrawingBackbone, load_vit

            return DrawingBackbone(load_vit(name), runtime)
        from suremark.models.text import TextBackbone

        return TextBackbone(name, runtime)
    except SuremarkError:
        raise
    except Exception as error:  # the hub, timm and transformers share no type of error
        cause = str(error).strip().partition("\n")[0]
        raise SuremarkError(
            f"Cannot load the backbone {name} ({cause}). Check its name and the connection to the model hub, "
            "or name a folder that holds it."
        ) from error


def plain_features(backbone: Backbone, inputs: Sequence[Any], adapter: Adapter, view: int = 0) -> Tensor:
    """One view of each input, all under one adapter."""
    return backbone.features(inputs, [adapter] * len(inputs), [view] * len(inputs))
