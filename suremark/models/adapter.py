"""What one item adds to a shared backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.detectors import Detectors
from suremark.models.lora import Lora
from suremark.models.ngrams import Bags
from suremark.models.runtime import Runtime


@dataclass(frozen=True)
class Adapter:
    """Any LoRA matrices and detectors, and the heads of all traits side by side. Empty, it is the frozen backbone."""

    lora: Lora = field(default_factory=dict)
    head: Mapping[str, Tensor] = field(default_factory=dict)
    skip_blank: bool = True  # drawings: scoring must drop blank patches exactly when training did
    detectors: Detectors = field(default_factory=dict)  # texts only

    def logits(self, features: Tensor, inputs: Sequence[ModelInput]) -> Tensor:
        """On the CPU and in double precision, so that the size of the batch cannot show in the result."""
        logits = weighed(features.double(), self.head["weight"].double()) + self.head["bias"].double()
        if "ngrams" in self.head:
            logits += Bags([x.text for x in inputs]).logits(self.head["ngrams"])
        return logits

    def to(self, runtime: Runtime) -> "Adapter":
        device, dtype = runtime.device, runtime.dtype
        lora = {name: (a.to(device, dtype), b.to(device, dtype)) for name, (a, b) in self.lora.items()}
        return replace(self, lora=lora, detectors={name: t.to(device) for name, t in self.detectors.items()})

    def tensors(self) -> dict[str, Tensor]:
        flat = {f"head/{name}": tensor for name, tensor in self.head.items()}
        flat |= {f"detectors/{name}": tensor for name, tensor in self.detectors.items()}
        for name, (a, b) in self.lora.items():
            flat |= {f"lora_a/{name}": a, f"lora_b/{name}": b}
        return {name: tensor.contiguous() for name, tensor in flat.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], skip_blank: bool) -> "Adapter":
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

        lora = {name: (a, tensors[f"lora_b/{name}"]) for name, a in under("lora_a/").items()}
        return cls(lora, under("head/"), skip_blank, under("detectors/"))


def weighed(features: Tensor, weight: Tensor) -> Tensor:
    """A head reads as many of the features as it has weights for, from the first on."""
    return features[:, : weight.shape[1]] @ weight.T
