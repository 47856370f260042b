"""A timm VisionTransformer, run on the inked patches of many views packed into one matrix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor
from torch.nn import functional as F

from suremark.errors import SuremarkError
from suremark.inputs.drawings import Page
from suremark.models.adapter import Adapter
from suremark.models.attention import PackedAttention
from suremark.models.lora import Lora, accept_adapters, adapted
from suremark.models.runtime import Runtime
from suremark.models.views import fixed_views, random_views, render
from suremark.models.weights import cached_first, fingerprint

INK = 20 / 255  # a patch is blank if no pixel differs this much from the paper
ROW_STEP = 32  # packed rows are padded to a multiple of this: a CPU compiles a kernel for each new shape


def full_name(name: str) -> str:
    """The name with its tag, since the weights that timm takes for a bare name can change."""
    config = None if "/" in name or "." in name else timm.get_pretrained_cfg(name)
    return f"{name}.{config.tag}" if config and config.tag else name


def load_vit(name: str) -> VisionTransformer:
    """By timm name, hub name or folder. Cached weights are used without asking the hub."""

    def create(source: str) -> Any:
        prefix = "local-dir" if Path(source).is_dir() else "hf-hub"
        return timm.create_model(f"{prefix}:{source}", pretrained=True, num_classes=0)

    is_timm_name = "/" not in name and not Path(name).is_dir()
    network = cached_first(create, f"timm/{full_name(name)}" if is_timm_name else name.removeprefix("hf-hub:"))
    if not (
        isinstance(network, VisionTransformer)
        and network.cls_token is not None
        and all(type(block) is Block and getattr(block.attn, "gate", None) is None for block in network.blocks)
    ):
        raise SuremarkError("The backbone is not a plain timm VisionTransformer. Try vit_base_patch16_224.")
    return network


class DrawingBackbone:
    def __init__(self, network: VisionTransformer, runtime: Runtime) -> None:
        self.runtime = runtime
        self.fingerprint = fingerprint(network)
        self.size: int = network.patch_embed.img_size[0]
        self.width: int = 2 * network.embed_dim
        self.lora_layers = [f"blocks.{i}.attn.qkv" for i in range(len(network.blocks))]
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        self._mean, self._std = (
            torch.tensor(network.pretrained_cfg[key], device=runtime.device).view(3, 1, 1) for key in ("mean", "std")
        )
        # What the network adds to an all-zero image is its prefix tokens and its position embeddings.
        zeros = torch.zeros(1, 3, self.size, self.size, device=runtime.device)
        self._positions = network._pos_embed(torch.zeros_like(network.patch_embed(zeros)))[0].to(runtime.dtype)
        self.network.to(runtime.dtype)
        accept_adapters(network, self.lora_layers)

    @torch.no_grad()
    def features(self, inputs: Sequence[Page], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """One row for each (page, adapter, view), on the CPU. Many views share a forward pass."""
        step = self.runtime.tokens_per_pass // 96  # about the tokens in a typical view
        parts = []
        for start in range(0, len(inputs), step):
            rows = slice(start, start + step)
            sequences = self.embed(inputs[rows], fixed_views(views[rows]), [a.skip_blank for a in adapters[rows]])
            parts.append(self.encode(sequences, [adapter.lora for adapter in adapters[rows]]))
        return torch.cat(parts).cpu()

    def training_features(self, inputs: Sequence[Page], base: Adapter) -> Tensor:
        """Features of one random view of each page."""
        sequences = self.embed(inputs, random_views(len(inputs)), [base.skip_blank] * len(inputs))
        return self.encode(sequences, [base.lora] * len(inputs))

    def gist(self, inputs: Sequence[Page], features: Tensor) -> Tensor:
        """What sort of picture each is: the mean token from halfway up, which training changes less than the top."""
        return features[:, self.width // 2 :]

    def embed(self, pages: Sequence[Page], transforms: Tensor, skip_blank: Sequence[bool]) -> list[Tensor]:
        """The tokens of one view of each page: the prefix, then the patches that are kept."""
        device, network = self.runtime.device, self.network
        pixels = torch.from_numpy(np.stack([page.pixels for page in pages])).to(device).permute(0, 3, 1, 2)
        paper = torch.from_numpy(np.stack([page.paper for page in pages])).to(device)[:, :, None, None] / 255
        ink = render(pixels / 255 - paper, transforms)

        side = network.patch_embed.patch_size[0]
        patches = ink.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(1, 2)
        keep = patches.flatten(2).abs().amax(2) > INK
        keep |= ~torch.tensor(skip_blank, device=device)[:, None]
        view, place = keep.nonzero(as_tuple=True)
        kept = ((patches[view, place] + paper[view] - self._mean) / self._std).flatten(1).to(self.runtime.dtype)

        projection, prefix = network.patch_embed.proj, network.num_prefix_tokens
        tokens = F.linear(_padded(kept), projection.weight.flatten(1), projection.bias)[: len(kept)]
        tokens = network.patch_embed.norm(tokens) + self._positions[prefix + place]
        return [torch.cat([self._positions[:prefix], part]) for part in tokens.split(keep.sum(1).tolist())]

    def encode(self, sequences: Sequence[Tensor], loras: Sequence[Lora]) -> Tensor:
        """For each sequence, under its own adapter: the class token, and the mean token halfway up.

        The last blocks of an ImageNet model describe objects in photographs; earlier ones know more about strokes.
        """
        lengths = [len(sequence) for sequence in sequences]
        x = self.network.norm_pre(_padded(torch.cat(list(sequences))))
        first = torch.tensor([0, *lengths[:-1]], device=x.device).cumsum(0)
        attend = PackedAttention(lengths, step=len(self._positions) if x.is_cuda else 16, like=x)
        blocks = self.network.blocks
        with adapted(loras, lengths):
            for depth, block in enumerate(blocks):
                normed = block.norm1(x)
                if depth == len(blocks) // 2:
                    middle = torch.stack([part.float().mean(0) for part in normed[: sum(lengths)].split(lengths)])
                attention = block.attn
                q, k, v = attention.qkv(normed).unflatten(1, (3, attention.num_heads, -1)).unbind(1)
                mixed = attend(attention.q_norm(q), attention.k_norm(k), v)
                if block is blocks[-1]:  # nothing reads the other tokens from here on
                    x, mixed = x[first], mixed[first]
                x = x + block.ls1(attention.proj(attention.norm(_padded(mixed)))[: len(x)])
                x = x + block.ls2(block.mlp(block.norm2(_padded(x)))[: len(x)])
        return torch.cat([self.network.fc_norm(self.network.norm(x)).float(), middle], dim=1)


def _padded(rows: Tensor) -> Tensor:
    spare = -len(rows) % ROW_STEP
    return F.pad(rows, (0, 0, 0, spare)) if spare else rows
