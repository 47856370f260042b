"""Try each fitted model on the rows that were held out from it, and set the screens' limits from what is found."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

import numpy as np

from suremark.inputs import ModelInput
from suremark.items import Item
from suremark.kinds import Screen, Screened
from suremark.models.backbone import Backbone, plain_features
from suremark.results import Response
from suremark.scoring.confidence import aggregate, softmax
from suremark.scoring.decision import Screens, decide
from suremark.scoring.prediction import Predictor, predict
from suremark.screens.familiarity import measure
from suremark_training.data.dataset import Dataset
from suremark_training.data.splits import Part
from suremark_training.gaming import slips
from suremark_training.gaming.material import Material
from suremark_training.validation.held_out import Predicted
from suremark_training.validation.robustness import Answer, Target, Tricks, try_tricks

MISSPELLED = 0.15  # of the words, in the copies of real answers that also count as honest
MOST_MISSPELLED = 600  # past this many responses, one copy stands for several


@dataclass(frozen=True)
class Trial:
    """What one model made of its held-out rows, before the screens have limits."""

    part: Part
    predictor: Predictor
    views: np.ndarray
    levels: np.ndarray
    familiarity: np.ndarray  # the measures of each screen
    gaming: np.ndarray
    misspelled: np.ndarray  # the measures of gaming again, for misspelled copies of the texts


@dataclass(frozen=True)
class Trials:
    item: Item
    remembering: Backbone  # for the real responses
    backbone: Backbone  # for texts that are read once
    screen: Screen
    data: Dataset

    def run(self, part: Part, predictor: Predictor, report: Callable[[int, int], None]) -> Trial:
        inputs, aggregation, views = list(self.data.inputs[part.unseen]), predictor.aggregation, []
        gaming = misspelled = np.empty((len(inputs), 0))
        for view in range(aggregation.views):
            features = plain_features(self.remembering, inputs, predictor.adapter, view)
            views.append(softmax(predictor.adapter.logits(features, inputs).numpy(), aggregation.sizes))
            if view == 0:
                everyone = [(predictor.familiarity, np.arange(len(inputs)))]
                familiarity = measure(self.backbone, everyone, inputs, [predictor.adapter] * len(inputs), features)
                if screen := predictor.gaming:
                    copies = self._misspelled(inputs[:: math.ceil(len(self.data) / MOST_MISSPELLED)])
                    gaming = screen.measure(inputs, features)
                    misspelled = screen.measure(copies, plain_features(self.backbone, copies, predictor.adapter))
                    misspelled = np.resize(misspelled, gaming.shape)
            report(view + 1, aggregation.views)
        stacked = np.stack(views, axis=1)
        return Trial(part, predictor, stacked, aggregate(stacked, aggregation).levels, familiarity, gaming, misspelled)

    def conclude(self, shipped: Predictor, trials: Sequence[Trial]) -> tuple[Predictor, list[Predicted], Tricks]:
        """The shipped model with limits on its screens, and how the tried ones do under those limits."""
        shipped, predicted, targets = _limited(shipped, trials), [], []
        for trial in trials:
            part, predictor = trial.part, _with_limits_of(shipped, trial.predictor)
            verdicts = predictor.verdicts(
                predictor.familiarity.is_familiar(trial.familiarity), trial.gaming, trial.levels
            )
            judged = np.isin(part.unseen, part.judge)
            predicted.append(Predicted(part.unseen, judged, predictor.aggregation.cuts, trial.views, *verdicts))
            texts = [x.text for x in self.data.inputs[part.unseen]]
            targets.append(Target(texts, trial.levels, partial(self._answer, predictor)))
        if shipped.gaming is None:
            return shipped, predicted, {}
        return shipped, predicted, try_tricks(self.item, Material.of(self.item, self.data), targets, self.item.seed)

    def _answer(self, predictor: Predictor, texts: list[str]) -> list[Answer | None]:
        """As the service would, were there no threshold."""
        passed = {row: one.input for row, one in enumerate(self._prepare(texts)) if one.input and not one.reason}
        if screen := predictor.gaming:  # a list is deferred whatever the encoder would make of it
            passed = {row: x for row, x in passed.items() if not screen.has_list(x)}
        predictions = predict(self.backbone, [*passed.values()], [predictor] * len(passed))
        answers: list[Answer | None] = [None] * len(texts)
        for row, found in zip(passed, predictions, strict=True):
            _, reason = decide(Screens(familiar=found.familiar, nonsense=found.nonsense), found.confidence, 0)
            if not reason:
                answers[row] = Answer(np.array(found.levels), found.confidence)
        return answers

    def _misspelled(self, inputs: Sequence[ModelInput]) -> list[ModelInput]:
        rng = Random(self.item.seed)
        return [
            one.input for one in self._prepare([slips.misspelled(x.text, rng, MISSPELLED) for x in inputs]) if one.input
        ]

    def _prepare(self, texts: Sequence[str]) -> list[Screened]:
        return self.screen.prepare([Response("", self.item.id, text=text) for text in texts], self.backbone)


def _limited(predictor: Predictor, trials: Sequence[Trial]) -> Predictor:
    familiarity = predictor.familiarity.limited(np.concatenate([trial.familiarity for trial in trials]))
    honest = np.concatenate([measures for trial in trials for measures in (trial.gaming, trial.misspelled)])
    credited = np.concatenate([trial.gaming[trial.levels.any(1)] for trial in trials])
    return replace(
        predictor, familiarity=familiarity, gaming=predictor.gaming and predictor.gaming.limited(honest, credited)
    )


def _with_limits_of(other: Predictor, predictor: Predictor) -> Predictor:
    gaming = replace(predictor.gaming, limits=other.gaming.limits) if predictor.gaming and other.gaming else None
    return replace(
        predictor, familiarity=replace(predictor.familiarity, limits=other.familiarity.limits), gaming=gaming
    )
