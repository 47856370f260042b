"""Where a model runs, and at what precision."""

import os
from dataclasses import dataclass

import torch

from suremark.errors import SuremarkError

PRECISIONS = {"bf16": torch.bfloat16, "fp32": torch.float32}


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: str

    @classmethod
    def detect(cls) -> "Runtime":
        """CUDA where there is one, and bf16 where the hardware computes it natively."""
        if torch.cuda.is_available():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            features = torch.cpu.get_capabilities()
            device, native = "cpu", any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
        precision = os.environ.get("SUREMARK_PRECISION") or ("bf16" if native else "fp32")
        if precision not in PRECISIONS:
            raise SuremarkError(f"SUREMARK_PRECISION is {precision!r}. Set it to bf16 or fp32, or unset it.")
        return cls(device, precision)

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def name(self) -> str:
        return f"torch-{self.precision}-{self.device}"

    @property
    def tokens_per_pass(self) -> int:
        """Enough rows to fill the device, and on a CPU few enough to stay in its cache."""
        return 32_768 if self.device == "cuda" else 1_536
