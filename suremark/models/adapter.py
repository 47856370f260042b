"""What one item adds to a shared backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.lora import Lora
from suremark.models.ngrams import Bags
from suremark.models.runtime import Runtime


@dataclass(frozen=True)
class Adapter:
    """LoRA matrices, and the heads of all traits side by side in `head`. Empty, it is the frozen backbone."""

    lora: Lora = field(default_factory=dict)
    head: Mapping[str, Tensor] = field(default_factory=dict)
    skip_blank: bool = True  # drawings: scoring must drop blank patches exactly when training did

    def logits(self, features: Tensor, inputs: Sequence[ModelInput]) -> Tensor:
        """On the CPU and in double precision, so that the size of the batch cannot show in the result."""
        logits = features.double() @ self.head["weight"].double().T + self.head["bias"].double()
        if "ngrams" in self.head:
            logits += Bags([x.text for x in inputs]).logits(self.head["ngrams"])
        return logits

    def to(self, runtime: Runtime) -> "Adapter":
        device, dtype = runtime.device, runtime.dtype
        return replace(
            self, lora={name: (a.to(device, dtype), b.to(device, dtype)) for name, (a, b) in self.lora.items()}
        )

    def tensors(self) -> dict[str, Tensor]:
        flat = {f"head/{name}": tensor for name, tensor in self.head.items()}
        for name, (a, b) in self.lora.items():
            flat |= {f"lora_a/{name}": a, f"lora_b/{name}": b}
        return {name: tensor.contiguous() for name, tensor in flat.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], skip_blank: bool) -> "Adapter":
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

        lora = {name: (a, tensors[f"lora_b/{name}"]) for name, a in under("lora_a/").items()}
        return cls(lora, under("head/"), skip_blank)
