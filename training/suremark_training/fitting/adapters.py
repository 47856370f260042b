"""Fit one adapter, for either kind of response: with LoRA, or on the frozen backbone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product, starmap

import torch

from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.models.hyperparameters import Hyperparameters
from suremark_training.fitting.detectors import fit_detectors
from suremark_training.fitting.examples import Examples
from suremark_training.fitting.heads import fit_head, fit_ngrams
from suremark_training.fitting.lora import fit_lora
from suremark_training.fitting.loss import RubricLoss


def fit(
    backbone: Backbone,
    examples: Examples,
    settings: Hyperparameters,
    base: Adapter,
    seed: int,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> list[Adapter]:
    """The checkpoints to choose from: the last epochs of LoRA, or the shares of n-grams.

    `base` carries the settings that an adapter keeps."""
    with seeded(seed):
        if settings.epochs:
            checkpoints = fit_lora(backbone, examples, settings, base, report)
        elif settings.teams:
            states = backbone.states(examples.inputs, base, 0)
            loss = RubricLoss(examples.labels, examples.scales, settings.ordinal)
            trained = fit_detectors(
                states, loss, examples.levels, settings.teams, backbone.runtime, examples.blends, report
            )
            checkpoints = [replace(base, detectors=trained.detectors, head=trained.head(backbone.width))]
        else:
            views = [plain_features(backbone, examples.inputs, base, view) for view in range(settings.views)]
            checkpoints = [replace(base, head=fit_head(views, examples, settings.ordinal))]
    if not settings.ngram_shares:
        return checkpoints
    weights, bias = fit_ngrams(examples, settings.ordinal)

    def with_ngrams(adapter: Adapter, share: float) -> Adapter:
        head = {name: (1 - share) * tensor for name, tensor in adapter.head.items()}
        return replace(adapter, head=head | {"bias": head["bias"] + share * bias, "ngrams": share * weights})

    return list(starmap(with_ngrams, product(checkpoints, settings.ngram_shares)))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
