"""A timm VisionTransformer, run on the inked patches of many views packed into one matrix."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import timm
import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor
from torch.nn import functional as F

from suremark.errors import SuremarkError
from suremark.inputs.drawings import Page
from suremark.models.adapter import Adapter
from suremark.models.backbone import fingerprint, plain_features
from suremark.models.hub import Pretrained
from suremark.models.linear import linear, use_onednn
from suremark.models.lora import Spans, spans_of, updated
from suremark.models.onnx import Examples, Session
from suremark.models.packing import Packing
from suremark.models.runtime import Runtime
from suremark.models.views import fixed_views, in_patches, random_views, render

INK = 20 / 255  # a patch is blank if no pixel differs this much from the paper
ROW_STEP = 32  # packed rows are padded to a multiple of this: a CPU compiles a kernel for each new shape
LENGTH_STEP = 16
TYPICAL_TOKENS = 96  # in a view
DEPTHS = (6, 4, 8, 10)  # in twelfths of the network: where the mean token is taken


def hub_name(name: str) -> str:
    """timm's models are known by their architecture, with or without the tag that names one set of weights."""
    if "/" in name:
        return name.removeprefix("hf-hub:")
    config = None if "." in name else timm.get_pretrained_cfg(name)
    return f"timm/{name}.{config.tag}" if config and config.tag else f"timm/{name}"


def load(pretrained: Pretrained, runtime: Runtime) -> "Vit":
    network = timm.create_model(f"local-dir:{pretrained.folder}", pretrained=True, num_classes=0)
    if not (
        isinstance(network, VisionTransformer)
        and network.cls_token is not None
        and all(type(block) is Block and getattr(block.attn, "gate", None) is None for block in network.blocks)
    ):
        raise SuremarkError("The backbone is not a plain timm VisionTransformer. Try vit_base_patch16_224.")
    return Vit(pretrained, network, runtime)


class Vit:
    def __init__(self, pretrained: Pretrained, network: VisionTransformer, runtime: Runtime) -> None:
        self.pretrained, self.runtime = pretrained, runtime
        self.fingerprint = fingerprint(network)
        self.size: int = network.patch_embed.img_size[0]
        self.width: int = (1 + len(DEPTHS)) * network.embed_dim
        self.lora_width: int = 2 * network.embed_dim
        self.lora_layers = [f"blocks.{i}.attn.qkv" for i in range(len(network.blocks))]
        self.network = network.eval().requires_grad_(False).to(runtime.device)
        self._side: int = network.patch_embed.patch_size[0]
        self._mean, self._std = (
            torch.tensor(network.pretrained_cfg[key], device=runtime.device).view(3, 1) for key in ("mean", "std")
        )
        # What the network adds to an all-zero image is its prefix tokens and its position embeddings.
        zeros = torch.zeros(1, 3, self.size, self.size, device=runtime.device)
        self._positions = network._pos_embed(torch.zeros_like(network.patch_embed(zeros)))[0].to(runtime.dtype)
        runtime.cast(network)
        use_onednn(network)
        self._session = self._onnx_session() if runtime.engine == "onnx" else None

    @torch.no_grad()
    def features(self, inputs: Sequence[Page], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """One row for each (page, adapter, view), on the CPU. Many views share a forward pass."""
        # A graph takes one adapter, so for ONNX Runtime a pass ends where the adapter changes.
        runs = groupby(range(len(inputs)), key=lambda row: self._session and id(adapters[row]))
        most, parts = self.runtime.tokens_per_pass // TYPICAL_TOKENS, []
        for _, run in runs:
            rows = list(run)
            for part in np.array_split(rows, -(-len(rows) // most)):
                span = slice(part[0], part[-1] + 1)
                parts.append(self._pass(inputs[span], fixed_views(views[span]), adapters[span]))
        return torch.cat(parts).cpu()

    def states(self, inputs: Sequence[Page], adapter: Adapter, view: int) -> list[Tensor]:
        return [*plain_features(self, inputs, adapter, view)]

    def features_of(self, states: Sequence[Tensor], adapter: Adapter) -> Tensor:
        return torch.stack([*states])

    def training_features(self, inputs: Sequence[Page], base: Adapter) -> Tensor:
        """Features of one random view of each page."""
        return self._pass(inputs, random_views(len(inputs)), [base] * len(inputs))

    def embedding(self, inputs: Sequence[Page], adapters: Sequence[Adapter], features: Tensor) -> Tensor:
        """What sort of picture each is: the mean token from halfway up, which training changes less than the top."""
        return features[:, self.lora_width // 2 : self.lora_width]

    def standalone(self, adapter: Adapter) -> tuple[Callable[..., Tensor], Examples]:
        """Blank patches are masked and not dropped, which gives the same features from a graph of fixed shape."""

        def encode(pixels: Tensor, paper: Tensor) -> Tensor:
            ink, paper = self._ink(pixels, paper)
            ink = in_patches(ink, self._side)
            real = self._kept(ink, torch.tensor([adapter.skip_blank]))
            source = torch.arange(real.numel()).view(real.shape)
            rows = source.flatten()
            places = rows % real.shape[1]
            packing = Packing([source], [real], rows, torch.arange(real.shape[0]))
            patches = self._patches(ink, paper, rows // real.shape[1], places)
            return self.encode(patches, places, packing, [(adapter.lora, None)])

        pixels = torch.zeros(3, self.size, self.size, 3, dtype=torch.uint8)
        return encode, {"pixels": (pixels, 1), "paper": (torch.zeros(3, 3, dtype=torch.uint8), 1)}

    def tokens(
        self, pages: Sequence[Page], transforms: Tensor, skip_blank: Sequence[bool]
    ) -> tuple[Tensor, Tensor, list[int]]:
        """For one view of each page, end to end: each token's pixels and place, and the number of tokens in each."""
        put, distinct = self.runtime.put, {id(page): page for page in pages}
        numbers = {key: number for number, key in enumerate(distinct)}
        which = put(torch.tensor([numbers[id(page)] for page in pages]))
        ink, paper = self._ink(
            put(torch.from_numpy(np.stack([page.pixels for page in distinct.values()]))),
            put(torch.from_numpy(np.stack([page.paper for page in distinct.values()]))),
        )
        ink = render(ink.contiguous()[which], put(transforms), self._side)
        kept = self._kept(ink, put(torch.tensor(skip_blank)))
        lengths = kept.sum(1).tolist()  # the one point in a pass at which the host waits for the device
        view, places = kept.nonzero_static(size=_rounded(sum(lengths)), fill_value=0).T
        return self._patches(ink, paper[which], view, places), places, lengths

    def encode(self, patches: Tensor, places: Tensor, packing: Packing, spans: Spans) -> Tensor:
        """For each sequence, under its own adapter: the class token, and the mean token at each of DEPTHS.

        The last blocks describe objects in photographs; earlier ones know more about strokes.
        """
        network, projection = self.network, self.network.patch_embed.proj
        x = network.patch_embed.norm(linear(patches, projection.weight.flatten(1), projection.bias))
        x = network.norm_pre(x * (places >= network.num_prefix_tokens)[:, None] + self._positions[places])
        depths, means = [len(network.blocks) * twelfths // 12 for twelfths in DEPTHS], {}
        for depth, (block, name) in enumerate(zip(network.blocks, self.lora_layers, strict=True)):
            normed, attention, last = block.norm1(x), block.attn, depth == len(network.blocks) - 1
            if depth in depths:
                means[depth] = packing.mean(normed)
            qkv = updated(name, normed, attention.qkv(normed), spans)
            q, k, v = qkv.unflatten(1, (3, attention.num_heads, -1)).unbind(1)
            mixed = packing.attend(attention.q_norm(q), attention.k_norm(k), v, first_only=last)
            x = packing.first(x) if last else x  # nothing reads the other tokens from here on
            x = x + block.ls1(attention.proj(attention.norm(mixed)))
            x = x + block.ls2(_feed_forward(block.mlp, block.norm2(x)))
        return torch.cat([network.fc_norm(network.norm(x)).float(), *(means[depth] for depth in depths)], dim=1)

    def _pass(self, pages: Sequence[Page], transforms: Tensor, adapters: Sequence[Adapter]) -> Tensor:
        patches, places, lengths = self.tokens(pages, transforms, [adapter.skip_blank for adapter in adapters])
        # Padding all views to one length suits a GPU and ONNX Runtime, which gain from fewer calls. On a CPU, grouping
        # the views by length saves more than the extra calls cost.
        step = max(lengths) if self._session else len(self._positions) if patches.is_cuda else LENGTH_STEP
        packing = Packing.of(lengths, len(patches), step, self.runtime.put)
        if self._session:
            return self._session(patches, places, *packing.sources, *packing.reals, *packing[2:], adapters[0].lora)
        return self.encode(patches, places, packing, spans_of([adapter.lora for adapter in adapters], lengths))

    def _ink(self, pixels: Tensor, paper: Tensor) -> tuple[Tensor, Tensor]:
        """Each page's difference from its paper, channels first, and the paper."""
        paper = paper[:, :, None] / 255
        return pixels.permute(0, 3, 1, 2) / 255 - paper[..., None], paper

    def _kept(self, ink: Tensor, skip_blank: Tensor) -> Tensor:
        """Which of each view's tokens the network sees: the prefix, and the patches with ink."""
        inked = torch.maximum(ink.amax(3), -ink.amin(3)).amax(1) > INK
        return F.pad(inked | ~skip_blank[:, None], (self.network.num_prefix_tokens, 0), value=True)

    def _patches(self, ink: Tensor, paper: Tensor, view: Tensor, places: Tensor) -> Tensor:
        patches = ink[view, :, (places - self.network.num_prefix_tokens).clamp(min=0)]
        return ((patches + (paper[view] - self._mean)) / self._std).flatten(1).to(self.runtime.dtype)

    def _onnx_session(self) -> Callable[..., Tensor]:
        def run(patches: Tensor, places: Tensor, source: Tensor, real: Tensor, *rest: Any) -> Tensor:
            back, order, lora = rest
            return self.encode(patches, places, Packing([source], [real], back, order), [(lora, None)])

        put = self.runtime.put
        (source,), (real,), back, order = Packing.of([5, 7, 7], ROW_STEP, 7, put)
        patches, places = put(torch.zeros(ROW_STEP, 3 * self._side**2)), torch.zeros_like(back)
        examples = {"patches": (patches, 1), "places": (places, 1), "source": (source, 2), "real": (real, 2)}
        examples |= {"back": (back, 1), "order": (order, 1)}
        return Session(self.network, self.lora_layers, run, examples, self.runtime)


def _feed_forward(mlp: Any, x: Tensor) -> Tensor:
    if type(mlp) is Mlp and isinstance(mlp.act, torch.nn.GELU) and mlp.act.approximate == "none":
        return mlp.fc2(mlp.norm(linear(x, mlp.fc1.weight, mlp.fc1.bias, gelu=True)))
    return mlp(x)


def _rounded(rows: int) -> int:
    return -(-rows // ROW_STEP) * ROW_STEP
