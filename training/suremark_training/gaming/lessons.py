"""Teach one model to notice tricks, from decoys made out of its own fitting rows."""

from collections.abc import Sequence
from functools import partial
from math import nan
from typing import cast

import numpy as np
import torch
from torch import Tensor

from suremark.inputs import ModelInput
from suremark.items import Rubric
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, TextBackbone, plain_features
from suremark.models.ngrams import BUCKETS, word_buckets
from suremark.screens.gaming import GamingScreen
from suremark_training.data.dataset import Dataset
from suremark_training.fitting.adapters import Decoyed, Decoying, fit_suspicions
from suremark_training.gaming.decoys import Decoys
from suremark_training.gaming.material import Material

# How many decoys there are for each real row: of nonsense, of a reversed meaning, and of honest writing.
IN_AN_EPOCH, FOR_THE_HEAD = (0.2, 0.1, 0.05), (0.7, 0.3, 0.5)
# A small item has as many decoys as one of this size would, up to twice its share. The head needs no more.
AMPLE_ROWS = 1_000
# Whether a row of each sort is nonsense, and whether its meaning is reversed. Nonsense has none to reverse.
TARGETS, REAL, UNKNOWN = ((1, nan), (0, 1), (0, 0)), (0, 0), (nan, nan)


class Lessons:
    def __init__(self, rubric: Rubric, data: Dataset, backbone: Backbone, seed: int) -> None:
        self._data, self._encoder = data, cast(TextBackbone, backbone)
        self._material = Material.of(rubric, data)
        self._decoys = Decoys(self._material, seed)
        self._rows = min(max(len(data), AMPLE_ROWS), 2 * len(data))

    def each_epoch(self, augmented: int) -> Decoying:
        """`augmented` synthetic texts follow the real ones. Some remedies write nonsense, so they teach nothing."""
        return partial(self._decoyed, [round(share * self._rows) for share in IN_AN_EPOCH], augmented)

    def screen(self, adapter: Adapter, features: Tensor) -> GamingScreen:
        """`features` are the real rows', under the finished adapter. Call `limited` on the result."""
        inputs, targets = self._decoyed([round(share * min(self._rows, 2 * AMPLE_ROWS)) for share in FOR_THE_HEAD], 0)
        head = fit_suspicions(torch.cat([features, plain_features(self._encoder, inputs, adapter)]), targets)
        order = self._decoys.word_order(self._data.groups.tolist())
        keywords = np.isin(np.arange(BUCKETS), word_buckets(" ".join(self._material.keywords))) & order.known
        return GamingScreen(head["weight"], head["bias"], order, keywords)

    def _decoyed(self, counts: Sequence[int], augmented: int) -> Decoyed:
        inputs: list[ModelInput] = []
        targets = [*[REAL] * len(self._data), *[UNKNOWN] * augmented]
        makers = (self._decoys.nonsense, self._decoys.reversed, self._decoys.honest)
        for make, count, target in zip(makers, counts, TARGETS, strict=True):
            made = [x for x in self._encoder.passages(make(count)) if x.length <= self._encoder.window]
            inputs += made
            targets += [target] * len(made)
        return Decoyed(inputs, torch.tensor(targets).float())
