"""What is chosen on validation rows: the checkpoint, the calibration, and each trait's decision rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import torch
from scipy.optimize import minimize

from suremark.models.adapter import Adapter
from suremark.scoring.confidence import by_trait, softmax, trusted_mean
from suremark_training.fitting.loss import Scale
from suremark_training.validation.statistics import qwk

CUT_STEP = 0.02
CUT_MARGIN = 0.1  # half the least distance between two cuts


@dataclass(frozen=True)
class Calibration:
    """A checkpoint, with the correction of its logits and its cut points."""

    checkpoint: int
    gain: np.ndarray  # calibrated logits are logits * gain + shift
    shift: np.ndarray
    cuts: tuple[tuple[float, ...], ...]

    def applied_to(self, adapter: Adapter) -> Adapter:
        """The calibration folded into the head, so that scoring knows nothing of it."""
        gain, shift, head = torch.tensor(self.gain).float(), torch.tensor(self.shift).float(), dict(adapter.head)
        head |= {"weight": head["weight"] * gain[:, None], "bias": head["bias"] * gain + shift}
        if "ngrams" in head:
            head["ngrams"] = head["ngrams"] * gain
        return replace(adapter, head=head)


def choose(logits: np.ndarray, labels: np.ndarray, scales: Sequence[Scale], eta: float) -> Calibration:
    """`logits` is (checkpoints, rows, views, levels), from models that were not fitted on those rows.

    Everything is chosen on the views' trusted mean, which is what is served. Levels with no order get no cuts,
    so the most probable of them is given.
    """
    sizes, known = [scale.size for scale in scales], np.isfinite(labels).T
    humans = [human[has].astype(int) for human, has in zip(labels.T, known, strict=True)]
    candidates = []
    for checkpoint, values in enumerate(logits):
        parts = [part[has] for part, has in zip(by_trait(values, sizes), known, strict=True)]
        gains, shifts = zip(*map(calibrate, parts, humans, repeat(eta)), strict=True)
        served = list(map(_served, parts, gains, shifts, repeat(eta)))
        candidates.append((sum(map(_surprise, served, humans)), checkpoint, gains, shifts, served))
    _, checkpoint, gains, shifts, served = min(candidates)  # agreement would be a noisier guide than likelihood
    traits = zip(served, humans, scales, strict=True)
    cuts = tuple(choose_cuts(p, human) if scale.ordered or scale.size == 2 else () for p, human, scale in traits)
    return Calibration(checkpoint, np.repeat(gains, sizes), np.concatenate(shifts), cuts)


def calibrate(logits: np.ndarray, labels: np.ndarray, eta: float) -> tuple[float, np.ndarray]:
    """A gain, and a shift for each level, which undoes the loss's weighting of rare levels.

    They are fitted by maximum likelihood, with priors that keep a few rows from swaying them.
    """

    def loss(x: np.ndarray) -> float:
        gain = np.exp(min(x[0], 50))  # the search can try a step so long that it would overflow
        return float(x @ x) + _surprise(_served(logits, gain, x[1:], eta), labels)

    x = minimize(loss, np.zeros(1 + logits.shape[-1]), method="L-BFGS-B").x
    return float(np.exp(x[0])), x[1:]


def _surprise(p: np.ndarray, labels: np.ndarray) -> float:
    return float(-np.log(np.maximum(p[np.arange(len(labels)), labels], np.finfo(float).tiny)).sum())


def _served(logits: np.ndarray, gain: float, shift: np.ndarray, eta: float) -> np.ndarray:
    return trusted_mean(softmax(logits * gain + shift, [logits.shape[-1]]), eta)


def choose_cuts(p: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """Cut points on the expected level that maximise QWK, which for two levels is kappa.

    Each label counts half as given and half as its calibrated probabilities. By the labels alone, the cuts of a
    rare level would follow its two or three responses.

    There are none where the expected levels all lie closer together than two cuts can.
    """
    size = p.shape[1]
    expected, truth = p @ np.arange(size), (np.eye(size)[labels] + p) / 2
    if size > 2 and np.ptp(expected) < 2 * CUT_MARGIN:
        return ()
    human, engine = np.tile(np.arange(size), size), np.repeat(np.arange(size), size)

    def quality(cuts: np.ndarray) -> float:
        confusion = np.eye(size)[np.searchsorted(cuts, expected, side="right")].T @ truth
        return float(np.nan_to_num(qwk(human, engine, confusion.ravel())))

    cuts = np.arange(size - 1) + 0.5
    offsets = sorted(np.arange(-0.4, 0.41, CUT_STEP), key=abs)  # of equals, the nearest to rounding wins
    for k in [*range(size - 1)] * 2:
        trials = [np.concatenate([cuts[:k], [k + 0.5 + offset], cuts[k + 1 :]]) for offset in offsets]
        cuts = max(trials, key=quality)
    return tuple(cuts.round(2).tolist())
