"""What runs a model, where, and at what precision."""

import os
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from suremark.errors import SuremarkError

PRECISIONS = {"bf16": torch.bfloat16, "fp32": torch.float32}


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: str
    engine: str = "torch"

    @classmethod
    def detect(cls, engine: str | None = None) -> "Runtime":
        """CUDA where there is one, and bf16 where the hardware computes it natively. ONNX Runtime runs fp32."""
        engine = engine or _setting("SUREMARK_RUNTIME", "torch", "onnx") or "torch"
        device = _setting("SUREMARK_DEVICE", "cpu", "cuda") or ("cuda" if torch.cuda.is_available() else "cpu")
        if device == "cpu":
            features = torch.cpu.get_capabilities()
            native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
        elif torch.cuda.is_available():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            raise SuremarkError("SUREMARK_DEVICE asks for CUDA, and torch finds none. Check the GPU and its driver.")
        precision = _setting("SUREMARK_PRECISION", *PRECISIONS) or ("bf16" if native else "fp32")
        return cls(device, precision if engine == "torch" else "fp32", engine)

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def name(self) -> str:
        return f"{self.engine}-{self.precision}-{self.device}"

    @property
    def tokens_per_pass(self) -> int:
        """Enough rows to fill the device, and on a CPU few enough to stay in its cache."""
        return 49_152 if self.device == "cuda" else 2_048

    def cast(self, network: nn.Module) -> None:
        """Give the weights this precision. Buffers keep theirs: in bf16, rotary frequencies would blur positions."""
        for weights in network.parameters():
            weights.data = weights.data.to(self.dtype)

    def put(self, tensor: Tensor) -> Tensor:
        """Copy to the device. Through pinned memory, the host need not wait for the GPU's earlier work."""
        return tensor.pin_memory().to("cuda", non_blocking=True) if self.device == "cuda" else tensor


def _setting(variable: str, *choices: str) -> str | None:
    value = os.environ.get(variable) or None
    if value not in (None, *choices):
        raise SuremarkError(f"{variable} is {value!r}. Set it to {' or '.join(choices)}, or unset it.")
    return value
