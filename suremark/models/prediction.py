"""Run responses of many items through one backbone, a round of views at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from suremark.confidence import Method, aggregate, settled, softmax
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone
from suremark.models.familiarity import Familiarity, familiar


@dataclass(frozen=True, eq=False)
class Model:
    adapter: Adapter
    method: Method
    familiarity: Familiarity


@dataclass(frozen=True)
class Prediction:
    probabilities: list[float]
    levels: list[int]
    confidence: float
    views: int
    familiar: bool


@dataclass
class _Pending:
    """The responses of one model that need more views."""

    model: Model
    rows: np.ndarray
    views: np.ndarray

    def next_views(self) -> range:
        seen = self.views.shape[1]
        return range(seen, next(n for n in self.model.method.rounds if n > seen))


def predict(backbone: Backbone, inputs: Sequence[Any], models: Sequence[Model]) -> list[Prediction]:
    """Predict `inputs[i]` with `models[i]`. Each round of views is one batch, whatever the models."""
    rows_of = defaultdict(list)
    for row, model in enumerate(models):
        rows_of[model].append(row)
    pending = [
        _Pending(m, np.array(rows), np.empty((len(rows), 0, sum(m.method.sizes)))) for m, rows in rows_of.items()
    ]
    known = None
    done: dict[int, Prediction] = {}

    while pending:
        work = [(row, view) for group in pending for row in group.rows for view in group.next_views()]
        batch = [inputs[row] for row, _ in work]
        features = backbone.features(batch, [models[row].adapter for row, _ in work], [view for _, view in work])
        if known is None:  # judged on view 0 alone, so that early stopping cannot change it
            plain = sorted((row, place) for place, (row, view) in enumerate(work) if view == 0)
            known = familiar(backbone, [m.familiarity for m in models], inputs, features[[p for _, p in plain]])
        start = 0
        for group in pending:
            model, shape = group.model, (len(group.rows), len(group.next_views()), -1)
            part = slice(start, start := start + shape[0] * shape[1])
            logits = model.adapter.logits(features[part], batch[part]).view(shape).numpy()
            views = np.concatenate([group.views, softmax(logits, model.method.sizes)], axis=1)

            stops = settled(views, model.method)
            verdicts = aggregate(views[stops], model.method)
            columns = (group.rows[stops], verdicts.probabilities, verdicts.levels, verdicts.confidence)
            for row, p, levels, confidence in zip(*(column.tolist() for column in columns), strict=True):
                done[row] = Prediction(p, levels, confidence, views.shape[1], bool(known[row]))
            group.rows, group.views = group.rows[~stops], views[~stops]
        pending = [group for group in pending if len(group.rows)]
    return [done[row] for row in range(len(inputs))]
