"""Linear heads: on a backbone's features, and on hashed n-grams."""

from collections.abc import Callable

import torch
from torch import Tensor

from suremark.models.ngrams import BUCKETS, Bags, buckets, widely_used
from suremark_training.fitting.examples import Examples, blend
from suremark_training.fitting.loss import RubricLoss

HEAD_PENALTY = 0.1
NGRAM_PENALTY = 5.0
LEAST_SPREAD = 0.25  # of the mean spread


class Head(torch.nn.Module):
    """A linear layer on standardised features, starting from zero."""

    def __init__(self, features: Tensor, levels: int) -> None:
        super().__init__()
        # In a decoder, texts that begin alike share some maxima. Scaled up freely, those would swamp the rest.
        spread = features.std(0)
        self._mean, self._scale = features.mean(0), spread.clamp(min=LEAST_SPREAD * spread.mean()) + 1e-3
        self.weight = torch.nn.Parameter(torch.zeros(levels, features.shape[1]))
        self.bias = torch.nn.Parameter(torch.zeros(levels))

    def forward(self, features: Tensor) -> Tensor:
        weight, bias = self._folded()
        return features @ weight.T + bias

    def tensors(self) -> dict[str, Tensor]:
        weight, bias = self._folded()
        return {"weight": weight.detach(), "bias": bias.detach()}

    def _folded(self) -> tuple[Tensor, Tensor]:
        """With the standardising folded in, which is cheaper than standardising many rows."""
        weight = self.weight / self._scale
        return weight, self.bias - weight @ self._mean


def fit_head(views: list[Tensor], examples: Examples, ordinal: float) -> dict[str, Tensor]:
    """`views` has the inputs' frozen features in each view."""
    features = torch.cat([part for view in views for part in (view, blend(view, examples.blends))])
    head = Head(features, examples.levels)
    loss = RubricLoss(examples.labels.repeat(len(views), 1, 1), examples.scales, ordinal)
    penalty = HEAD_PENALTY * features.shape[1] * len(views) / len(examples.scales)
    _minimise(lambda: head(features), loss, head.weight, head.bias, penalty)
    return head.tensors()


def fit_ngrams(examples: Examples, ordinal: float) -> tuple[Tensor, Tensor]:
    bags, levels = Bags([x.text for x in examples.inputs]), examples.levels
    weights, bias = torch.zeros(BUCKETS, levels, requires_grad=True), torch.zeros(levels, requires_grad=True)
    loss = RubricLoss(examples.labels[: len(examples.inputs)], examples.scales, ordinal)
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
