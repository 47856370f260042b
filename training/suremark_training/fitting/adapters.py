"""Fit one LoRA adapter and its heads, for either kind of response. Needs only torch and peft."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import peft
import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.models.hyperparameters import Hyperparameters
from suremark.models.ngrams import BUCKETS, Bags, buckets, widely_used
from suremark_training.fitting.loss import RubricLoss, Scale, TrickLoss

LORA_SCALE = 2
HEAD_RATE = 3e-4
WARM_UP = 0.1
CHECKPOINTS = 3  # the last epochs compete; before them the learning rate is still high
SAMPLED_FOR_SCALING = 256
HEAD_PENALTY = 0.05
NGRAM_PENALTY = 5.0
BUCKET_JITTER = 0.3
SUSPICIONS = 2  # that a text is nonsense, and that its meaning is reversed
TRICK_RATE = 1e-3
TRICK_PENALTY = 10.0


class Decoyed(NamedTuple):
    """One epoch's synthetic rows for the head that notices tricks. They have no levels."""

    inputs: Sequence[ModelInput]
    # (the examples' inputs and then these, SUSPICIONS): 1 where it is so, 0 where it is not, and NaN where unknown
    targets: Tensor


Decoying = Callable[[], Decoyed]  # gives new ones at each call


@dataclass(frozen=True)
class Examples:
    inputs: Sequence[ModelInput]
    labels: Tensor  # (inputs and then blends, traits, 2 raters); see RubricLoss
    scales: Sequence[Scale]
    students: Sequence[int]  # whose each real response is; those come first in `inputs`, and synthetic ones follow
    # Points between two inputs' features, as (one, other, share of the other). They train the heads alone.
    blends: Sequence[tuple[int, int, float]] = field(default_factory=list)
    decoys: Decoying | None = None


class _Head(torch.nn.Module):
    """A linear layer on standardised features, starting from zero."""

    def __init__(self, features: Tensor, levels: int) -> None:
        super().__init__()
        self._mean, self._scale = features.mean(0), features.std(0) + 1e-3
        self.weight = torch.nn.Parameter(torch.zeros(levels, features.shape[1]))
        self.bias = torch.nn.Parameter(torch.zeros(levels))

    def forward(self, features: Tensor) -> Tensor:
        return ((features - self._mean) / self._scale) @ self.weight.T + self.bias

    def tensors(self) -> dict[str, Tensor]:
        weight = self.weight.detach() / self._scale
        return {"weight": weight, "bias": self.bias.detach() - weight @ self._mean}


def fit(
    backbone: Backbone,
    examples: Examples,
    settings: Hyperparameters,
    base: Adapter,
    seed: int,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> list[Adapter]:
    """The last few epochs' checkpoints, in order. `base` carries the settings that an adapter keeps."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if settings.epochs:
            checkpoints = _fit_adapter(backbone, examples, settings, base, report)
        else:
            checkpoints = [_fit_head(backbone, examples, settings, base)]
    if not settings.ngram_share:
        return checkpoints
    (weights, bias), share = _fit_ngrams(examples, settings), settings.ngram_share

    def with_ngrams(adapter: Adapter) -> Adapter:
        head = {name: (1 - share) * tensor for name, tensor in adapter.head.items()}
        return replace(adapter, head=head | {"bias": head["bias"] + share * bias, "ngrams": share * weights})

    return list(map(with_ngrams, checkpoints))


@contextmanager
def peft_lora(backbone: Backbone, rank: int) -> Iterator[Any]:
    """The backbone with fresh peft layers in it. They are taken out again afterwards."""
    config = peft.LoraConfig(r=rank, lora_alpha=LORA_SCALE * rank, target_modules=backbone.lora_layers)
    wrapped = peft.get_peft_model(backbone.network, config).eval()
    try:
        with disable_input_dtype_casting(wrapped):
            yield wrapped
    finally:
        wrapped.unload()


def export_lora(backbone: Backbone) -> dict[str, tuple[Tensor, Tensor]]:
    layers: dict[str, Any] = {name: backbone.network.get_submodule(name) for name in backbone.lora_layers}
    return {
        name: (
            layer.lora_A["default"].weight.detach().cpu().clone(),
            layer.lora_B["default"].weight.detach().cpu() * layer.scaling["default"],
        )
        for name, layer in layers.items()
    }


def _fit_adapter(
    backbone: Backbone, examples: Examples, settings: Hyperparameters, base: Adapter, report: Callable[[int, int], None]
) -> list[Adapter]:
    inputs, runtime, count = examples.inputs, backbone.runtime, len(examples.inputs)
    sample = range(count) if examples.blends else torch.randperm(count)[:SAMPLED_FOR_SCALING].tolist()
    latest = plain_features(
        backbone, [inputs[row] for row in sample], base
    )  # blends are made from these, so they follow the adapter
    head = _Head(latest, sum(scale.size for scale in examples.scales))
    loss = RubricLoss(examples.labels, examples.scales, settings.ordinal)
    tricks = _Head(latest, SUSPICIONS)
    per_epoch = math.ceil(count / settings.batch_size)
    steps, checkpoints = settings.epochs * per_epoch, []

    with peft_lora(backbone, settings.rank) as wrapped:
        lora = [parameter for parameter in wrapped.parameters() if parameter.requires_grad]
        groups = [{"params": lora, "lr": settings.learning_rate}, {"params": head.parameters(), "lr": HEAD_RATE}]
        groups.append({"params": tricks.parameters(), "lr": TRICK_RATE})
        optimizer = torch.optim.AdamW([*groups, {"params": loss.parameters(), "lr": 0.01}], fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
        )
        for epoch in range(settings.epochs):
            decoys = examples.decoys() if examples.decoys and settings.tricks else None
            pool = [*inputs, *decoys.inputs] if decoys else inputs
            batches = _like_lengths(pool, math.ceil(settings.batch_size * len(pool) / count))
            blends = torch.randperm(len(examples.blends)).tensor_split(per_epoch)
            for step, (number, blended) in enumerate(zip(torch.randperm(len(batches)), blends, strict=False)):
                drawn = batches[number]
                with torch.autocast(runtime.device, torch.bfloat16, enabled=runtime.precision == "bf16"):
                    pooled = backbone.training_features([pool[row] for row in drawn], base).cpu()
                rows, features = drawn[drawn < count], pooled[drawn < count]
                if examples.blends:
                    latest[rows] = features.detach()
                    features = torch.cat([features, blend(latest, [examples.blends[b] for b in blended])])
                total = loss(head(features), torch.cat([rows, count + blended]))
                if decoys:
                    suspicion = TrickLoss(decoys.targets[drawn])(tricks(pooled), torch.arange(len(drawn)))
                    total = total * len(rows) / settings.batch_size + settings.tricks * suspicion
                optimizer.zero_grad()
                total.backward()
                torch.nn.utils.clip_grad_norm_(lora, 1)
                optimizer.step()
                schedule.step()
                report(epoch * per_epoch + step + 1, steps)
            if epoch >= max(settings.epochs - CHECKPOINTS, settings.epochs // 2):
                checkpoints.append(replace(base, lora=export_lora(backbone), head=head.tensors()))
    return checkpoints


def _like_lengths(inputs: Sequence[ModelInput], size: int) -> Sequence[Tensor]:
    """Batches of rows of roughly equal length, which waste little on padding."""
    lengths = torch.tensor([float(x.length) for x in inputs])
    return (lengths * (1 + BUCKET_JITTER * torch.rand(len(inputs)))).argsort().split(size)


def blend(features: Tensor, blends: Sequence[tuple[int, int, float]]) -> Tensor:
    shares = torch.tensor([share for _, _, share in blends])[:, None]
    return features[[one for one, _, _ in blends]].lerp(features[[other for _, other, _ in blends]], shares)


def _fit_head(backbone: Backbone, examples: Examples, settings: Hyperparameters, base: Adapter) -> Adapter:
    features = plain_features(backbone, examples.inputs, base)
    head = _Head(features, sum(scale.size for scale in examples.scales))
    features = torch.cat([features, blend(features, examples.blends)])
    loss = RubricLoss(examples.labels, examples.scales, settings.ordinal)
    _minimise(
        lambda: head(features), loss, head.weight, head.bias, HEAD_PENALTY * backbone.width / len(examples.scales)
    )
    return replace(base, head=head.tensors())


def fit_suspicions(features: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """The head that notices tricks, fitted to the end on a finished adapter's features. See Decoyed for `targets`."""
    head = _Head(features, SUSPICIONS)
    _minimise(lambda: head(features), TrickLoss(targets), head.weight, head.bias, TRICK_PENALTY)
    return head.tensors()


def _fit_ngrams(examples: Examples, settings: Hyperparameters) -> tuple[Tensor, Tensor]:
    bags, levels = Bags([x.text for x in examples.inputs]), sum(s.size for s in examples.scales)
    weights, bias = torch.zeros(BUCKETS, levels, requires_grad=True), torch.zeros(levels, requires_grad=True)
    loss = RubricLoss(examples.labels[: len(examples.inputs)], examples.scales, settings.ordinal)
    real = (buckets(x.text) for x in examples.inputs[: len(examples.students)])
    kept = torch.from_numpy(widely_used(real, examples.students))[:, None]  # the others get no gradient, and stay zero
    _minimise(lambda: bags.logits(weights * kept) + bias, loss, weights, bias, NGRAM_PENALTY / len(examples.scales))
    return weights.detach(), bias.detach()


def _minimise(
    logits: Callable[[], Tensor], loss: torch.nn.Module, weights: Tensor, bias: Tensor, penalty: float
) -> None:
    optimizer = torch.optim.LBFGS(
        [weights, bias, *loss.parameters()], max_iter=50, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        values = logits()
        total = loss(values, torch.arange(len(values))) + penalty * weights.square().sum() / len(values)
        total.backward()
        return total

    optimizer.step(objective)
