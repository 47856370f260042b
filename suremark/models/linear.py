"""Linear layers through oneDNN when scoring on a CPU.

torch's own fp32 product takes MKL, which runs at half the speed on AMD processors, and it cannot fuse GELU.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.backends.mkldnn.is_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    # A tensor of another type is being traced for export. The oneDNN operator has no gradient.
    if _ONEDNN and type(x) is Tensor and x.is_cpu and not torch.is_grad_enabled() and _has_kernel(x.dtype):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "none")
    output = F.linear(x, weight, bias)
    return F.gelu(output) if gelu else output


def use_onednn(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)  # type: ignore[method-assign]


def _has_kernel(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
