"""Teach an item's models to notice tricks, each from decoys made out of its own fitting rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import NamedTuple, cast

import numpy as np
import torch

from suremark.inputs import ModelInput
from suremark.items import Rubric
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, TextBackbone
from suremark.models.detectors import joined
from suremark.models.ngrams import BUCKETS, word_buckets
from suremark.screens.gaming import GamingScreen
from suremark_training.data.dataset import Dataset
from suremark_training.fitting.adapters import seeded
from suremark_training.fitting.detectors import fit_detectors
from suremark_training.fitting.loss import TrickLoss
from suremark_training.gaming.decoys import Decoys
from suremark_training.gaming.material import Material

SHARES = (0.7, 0.3, 0.25)  # decoys for each real row: of nonsense, of a reversed meaning, and of honest writing
AMPLE_ROWS = 1_000  # no item needs more decoys than one of this size. A small one has up to twice its share
# Whether a row of each sort is nonsense, and whether its meaning is reversed. Nonsense has none to reverse.
TARGETS, REAL = ((1, nan), (0, 1), (0, 0)), (0, 0)


class Decoy(NamedTuple):
    input: ModelInput
    target: tuple[float, float]
    source: int  # a row that is fitted on by just the same models as the rows that it was made from


class Lessons:
    """`fitted` has each model's rows. The models share their decoys, so that a frozen encoder reads each one once."""

    def __init__(
        self, rubric: Rubric, data: Dataset, fitted: Sequence[np.ndarray], backbone: Backbone, seed: int
    ) -> None:
        self._rubric, self._data, self._encoder, self._seed = rubric, data, cast(TextBackbone, backbone), seed
        used = np.unique(np.concatenate(fitted))
        _, blocks = np.unique([np.isin(used, rows) for rows in fitted], axis=1, return_inverse=True)
        material, each = Material.of(rubric, data[used]), min(2, AMPLE_ROWS / len(used))
        self._decoys: list[Decoy] = []
        for block in np.unique(blocks):
            rows = np.flatnonzero(blocks == block)
            decoys = Decoys(material.among(rows), seed + int(block))
            for make, share, target in zip(
                (decoys.nonsense, decoys.reversed, decoys.honest), SHARES, TARGETS, strict=True
            ):
                passages = self._encoder.passages(make(round(share * each * len(rows))))
                self._decoys += [Decoy(x, target, used[rows[0]]) for x in passages if x.length <= self._encoder.window]

    def taught(self, adapter: Adapter, rows: np.ndarray) -> tuple[Adapter, GamingScreen]:
        """The adapter gains detectors that no level depends on. Call `limited` on the screen."""
        data, own, runtime = self._data[rows], set(rows.tolist()), self._encoder.runtime
        decoys = [decoy for decoy in self._decoys if decoy.source in own]
        real = np.random.default_rng(self._seed).permutation(data.inputs)[:AMPLE_ROWS]
        states = self._encoder.states([*real, *(decoy.input for decoy in decoys)], adapter.to(runtime), 0)
        loss = TrickLoss(torch.tensor([*[REAL] * len(real), *(decoy.target for decoy in decoys)]).float())
        with seeded(self._seed):
            trained = fit_detectors(states, loss, len(REAL), 1, runtime)

        material = Material.of(self._rubric, data)
        order = Decoys(material, self._seed).word_order(data.groups.tolist())
        keywords = np.isin(np.arange(BUCKETS), word_buckets(" ".join(material.keywords))) & order.known
        head = trained.head(adapter.head["weight"].shape[1])
        screen = GamingScreen(head["weight"], head["bias"], order, keywords)
        return replace(adapter, detectors=joined(adapter.detectors, trained.detectors)), screen
