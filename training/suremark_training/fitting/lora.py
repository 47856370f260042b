"""Train LoRA matrices with peft, together with a linear head."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import peft
import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor

from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.models.hyperparameters import Hyperparameters
from suremark_training.fitting.examples import Examples, blend, epoch, rise_and_fall
from suremark_training.fitting.heads import Head
from suremark_training.fitting.loss import RubricLoss

LORA_SCALE = 2
HEAD_RATE = 3e-4
CHECKPOINTS = 3  # the last epochs compete; before them the learning rate is still high
SAMPLED_FOR_SCALING = 256


def fit_lora(
    backbone: Backbone, examples: Examples, settings: Hyperparameters, base: Adapter, report: Callable[[int, int], None]
) -> list[Adapter]:
    """The last few epochs' checkpoints, in order."""
    inputs, runtime, count = examples.inputs, backbone.runtime, len(examples.inputs)
    sample = range(count) if examples.blends else torch.randperm(count)[:SAMPLED_FOR_SCALING].tolist()
    # Blends are made from these, so they follow the adapter.
    latest = plain_features(backbone, [inputs[row] for row in sample], base)[:, : backbone.lora_width]
    head, loss = Head(latest, examples.levels), RubricLoss(examples.labels, examples.scales, settings.ordinal)
    per_epoch, lengths = math.ceil(count / settings.batch_size), [x.length for x in inputs]
    steps, checkpoints = settings.epochs * per_epoch, []

    with peft_lora(backbone, settings.rank) as wrapped:
        lora = [parameter for parameter in wrapped.parameters() if parameter.requires_grad]
        groups = [{"params": lora, "lr": settings.learning_rate}, {"params": head.parameters(), "lr": HEAD_RATE}]
        optimizer = torch.optim.AdamW([*groups, {"params": loss.parameters(), "lr": 0.01}], fused=True)
        schedule = rise_and_fall(optimizer, steps)
        for number in range(settings.epochs):
            for step, (rows, blended) in enumerate(epoch(lengths, settings.batch_size, len(examples.blends))):
                with torch.autocast(runtime.device, torch.bfloat16, enabled=runtime.precision == "bf16"):
                    features = backbone.training_features([inputs[row] for row in rows], base)
                features = features[:, : backbone.lora_width].cpu()
                if examples.blends:
                    latest[rows] = features.detach()
                    features = torch.cat([features, blend(latest, [examples.blends[b] for b in blended])])
                optimizer.zero_grad()
                loss(head(features), torch.cat([rows, count + blended])).backward()
                torch.nn.utils.clip_grad_norm_(lora, 1)
                optimizer.step()
                schedule.step()
                report(number * per_epoch + step + 1, steps)
            if number >= max(settings.epochs - CHECKPOINTS, settings.epochs // 2):
                checkpoints.append(replace(base, lora=export_lora(backbone), head=head.tensors()))
    return checkpoints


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
