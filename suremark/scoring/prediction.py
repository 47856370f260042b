"""Run responses of many items through one backbone, a round of views at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone
from suremark.scoring.confidence import Aggregation, aggregate, settled, softmax
from suremark.screens.familiarity import Familiarity, measure
from suremark.screens.gaming import MEASURES, GamingScreen


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that one version adds to its backbone."""

    adapter: Adapter
    aggregation: Aggregation
    familiarity: Familiarity
    gaming: GamingScreen | None = None  # drawings have none, and nor do texts' versions from release 0.1

    def tensors(self) -> dict[str, Tensor]:
        return self.adapter.tensors() | self.familiarity.tensors() | (self.gaming.tensors() if self.gaming else {})

    def verdicts(self, familiar: np.ndarray, measures: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each response is familiar after all, and whether it is nonsense. `measures` are those of `gaming`."""
        if self.gaming is None:
            return familiar, np.zeros(len(familiar), bool)
        return familiar & ~self.gaming.is_reversed(measures, levels), self.gaming.is_nonsense(measures)


@dataclass(frozen=True)
class Prediction:
    probabilities: list[float]
    levels: list[int]
    confidence: float
    views: int
    familiar: bool
    nonsense: bool = False


@dataclass
class _Pending:
    """The responses of one version that need more views."""

    predictor: Predictor
    rows: np.ndarray
    views: np.ndarray  # the probabilities of the views seen so far

    def next_views(self) -> range:
        seen = self.views.shape[1]
        return range(seen, next(n for n in self.predictor.aggregation.rounds if n > seen))


def predict(backbone: Backbone, inputs: Sequence[ModelInput], predictors: Sequence[Predictor]) -> list[Prediction]:
    """Predict `inputs[i]` with `predictors[i]`. Each round of views is one batch, whatever the versions."""
    rows_of = defaultdict(list)
    for row, predictor in enumerate(predictors):
        rows_of[predictor].append(row)
    pending = [
        _Pending(predictor, np.array(rows), np.empty((len(rows), 0, sum(predictor.aggregation.sizes))))
        for predictor, rows in rows_of.items()
    ]
    familiar, gaming = None, np.empty(0)
    done: dict[int, Prediction] = {}

    while pending:
        work = [(row, view) for group in pending for row in group.rows for view in group.next_views()]
        batch = [inputs[row] for row, _ in work]
        features = backbone.features(batch, [predictors[row].adapter for row, _ in work], [view for _, view in work])
        if familiar is None:  # judged on view 0 alone, so that early stopping cannot change it
            unperturbed = sorted((row, place) for place, (row, view) in enumerate(work) if view == 0)
            plain = features[[place for _, place in unperturbed]]
            gaming = _gaming_measures(pending, inputs, plain)
            familiar = _familiar(backbone, pending, inputs, [one.adapter for one in predictors], plain, gaming)
        start = 0
        for group in pending:
            aggregation, shape = group.predictor.aggregation, (len(group.rows), len(group.next_views()), -1)
            part = slice(start, start := start + shape[0] * shape[1])
            logits = group.predictor.adapter.logits(features[part], batch[part]).view(shape).numpy()
            views = np.concatenate([group.views, softmax(logits, aggregation.sizes)], axis=1)

            stops = settled(views, aggregation)
            found = aggregate(views[stops], aggregation)
            rows = group.rows[stops]
            verdicts = group.predictor.verdicts(familiar[rows], gaming[rows], found.levels)
            columns = (rows, found.probabilities, found.levels, found.confidence, *verdicts)
            for row, p, levels, confidence, *verdict in zip(*(column.tolist() for column in columns), strict=True):
                done[row] = Prediction(p, levels, confidence, views.shape[1], *verdict)
            group.rows, group.views = group.rows[~stops], views[~stops]
        pending = [group for group in pending if len(group.rows)]
    return [done[row] for row in range(len(inputs))]


def _familiar(
    backbone: Backbone,
    groups: list[_Pending],
    inputs: Sequence[ModelInput],
    adapters: Sequence[Adapter],
    features: Tensor,
    gaming: np.ndarray,
) -> np.ndarray:
    """Nonsense is deferred in any case, so it is taken as unfamiliar without the pass that measuring can cost."""
    measured = []
    for group in groups:
        screen, rows = group.predictor.gaming, group.rows
        measured.append((group.predictor.familiarity, rows[~screen.is_nonsense(gaming[rows])] if screen else rows))
    measures, familiar = measure(backbone, measured, inputs, adapters, features), np.zeros(len(inputs), bool)
    for familiarity, rows in measured:
        familiar[rows] = familiarity.is_familiar(measures[rows])
    return familiar


def _gaming_measures(groups: list[_Pending], inputs: Sequence[ModelInput], features: Tensor) -> np.ndarray:
    measures = np.zeros((len(inputs), MEASURES))
    for group in groups:
        if screen := group.predictor.gaming:
            measures[group.rows] = screen.measure([inputs[row] for row in group.rows], features[group.rows])
    return measures
