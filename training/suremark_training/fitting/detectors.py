"""Train detectors, and the head that reads them, on the token states that an encoder gave."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from suremark.models.detectors import Detectors, detected, normalised, padded
from suremark.models.runtime import Runtime
from suremark_training.fitting.examples import Blends, blend, epoch, rise_and_fall

TEAM = 128  # detectors that are trained together, or fewer on a narrow encoder. Teams' logits are averaged
BATCH = 32
EPOCHS, LEAST_STEPS, MOST_EPOCHS = 8, 270, 20  # a small item needs more epochs to take enough steps
RATE, DECAY = 2e-3, 0.05
DROPPED_INPUTS, DROPPED_TOKENS, DROPPED_OUTPUTS = 0.2, 0.1, 0.1
SAMPLED_FOR_SCALING = 256


class Trained(NamedTuple):
    detectors: Detectors
    weight: Tensor  # of the head, on these detectors' features alone
    bias: Tensor

    def head(self, earlier: int) -> dict[str, Tensor]:
        """For rows in which `earlier` other features come first."""
        return {"weight": F.pad(self.weight, (earlier, 0)), "bias": self.bias}


class _Teams(nn.Module):
    def __init__(self, tokens: Tensor, teams: int, outputs: int) -> None:
        super().__init__()
        self._mean, self._scale = tokens.mean(0), tokens.std(0) + 1e-4
        self._size = min(TEAM, tokens.shape[1])
        self.layer = nn.Linear(tokens.shape[1], teams * self._size).to(tokens.device)
        self.weight = nn.Parameter(torch.zeros(teams, outputs, 2 * self._size))
        self.bias = nn.Parameter(torch.zeros(teams, outputs))

    def detectors(self) -> Detectors:
        """Standardising and dropout are folded into the weights, which are far fewer than the states."""
        kept = F.dropout(torch.ones(len(self.weight), len(self._scale)), DROPPED_INPUTS, self.training)
        weight = self.layer.weight * kept.to(self._scale).repeat_interleave(self._size, 0) / self._scale
        return {"weight": weight, "bias": self.layer.bias - weight @ self._mean}

    def forward(self, features: Tensor) -> Tensor:
        """(rows, teams, outputs)"""
        features = F.dropout(features, DROPPED_OUTPUTS, self.training).unflatten(1, (len(self.weight), -1))
        return torch.einsum("rtf,tof->rto", features, self.weight) + self.bias

    @torch.no_grad()
    def trained(self) -> Trained:
        detectors = {name: tensor.cpu() for name, tensor in self.eval().detectors().items()}
        return Trained(detectors, torch.cat([*self.weight], dim=1) / len(self.weight), self.bias.mean(0))


def fit_detectors(
    states: Sequence[Tensor],
    loss: nn.Module,
    outputs: int,
    teams: int,
    runtime: Runtime,
    blends: Blends = (),
    report: Callable[[int, int], None] = lambda done, total: None,
) -> Trained:
    """`loss` takes logits and their rows' numbers, in which the blends follow the states."""
    sample = torch.cat([states[row] for row in torch.randperm(len(states))[:SAMPLED_FOR_SCALING]])
    model = _Teams(normalised(runtime.put(sample).float()), teams, outputs)
    per_epoch, lengths = math.ceil(len(states) / BATCH), [len(own) for own in states]
    epochs = min(max(EPOCHS, math.ceil(LEAST_STEPS / per_epoch)), MOST_EPOCHS)
    optimizer = torch.optim.AdamW([*model.parameters(), *loss.parameters()], RATE, weight_decay=DECAY, fused=True)
    schedule = rise_and_fall(optimizer, epochs * per_epoch)
    latest = torch.zeros(len(states), 2 * model.layer.out_features)  # blends are made from these

    for number in range(epochs):
        for rows, blended in epoch(lengths, BATCH, len(blends) if number else 0):
            tokens, real = padded([states[row] for row in rows.tolist()], runtime)
            real[:, 1:] &= runtime.put(torch.rand(real[:, 1:].shape) >= DROPPED_TOKENS)
            features = detected(normalised(tokens), real, model.detectors()).cpu()
            latest[rows] = features.detach()
            logits = model(torch.cat([features, blend(latest, [blends[b] for b in blended])]))
            optimizer.zero_grad()
            loss(logits.flatten(0, 1), torch.cat([rows, len(states) + blended]).repeat_interleave(teams)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
        report(number + 1, epochs)
    return model.trained()
