"""Fit one item's models: the ones that are judged on held-out rows, and the one that ships."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from suremark.confidence import Method, softmax
from suremark.items import Item
from suremark.models.adapter import Adapter
from suremark.models.backbone import load_backbone, plain_features
from suremark.models.familiarity import Familiarity
from suremark.models.runtime import Runtime
from suremark.progress import Progress, silent
from suremark.scorer import method_of
from suremark.screening import Screen
from suremark_training.augmentation.augmenter import Augmented, Augmenter
from suremark_training.augmentation.remedy import Synthetic
from suremark_training.augmentation.review import read_synthetic
from suremark_training.calibration import Choices, choose
from suremark_training.dataset import Dataset
from suremark_training.fitting import RECIPES, Examples, fit
from suremark_training.loss import Scale
from suremark_training.splits import Part


@dataclass(frozen=True)
class Fitted:
    checkpoints: list[Adapter]
    augmented: Augmented


@dataclass(frozen=True)
class HeldOut:
    """What models that were not fitted on them made of some rows."""

    rows: np.ndarray
    judged: np.ndarray  # whether each row's label chose nothing for its own prediction
    views: np.ndarray
    method: Method  # with no threshold yet
    measures: np.ndarray  # of familiarity


@dataclass(frozen=True)
class Outcome:
    adapter: Adapter
    familiarity: Familiarity
    choices: Choices
    epochs_before_last: int
    augmented: Augmented
    held_out: list[HeldOut]


# Gives what `Trainer(item).fit` would for each set of rows.
FitElsewhere = Callable[[Item, list[Dataset]], list[Fitted]]


class Trainer:
    def __init__(self, item: Item, progress: Progress = silent, runtime: Runtime | None = None) -> None:
        self.item, self.progress = item, progress
        self.recipe = replace(RECIPES[item.kind], **item.training.model_dump(exclude_none=True))
        self._reviewed = read_synthetic(item, item.synthetic) if item.synthetic else None
        self.backbone: Any = load_backbone(item.kind, item.backbone, runtime or Runtime.detect("torch"))
        self.augmenter = Augmenter(item, self.backbone)
        self.screen = Screen.for_training(item, self.backbone)
        self._base = Adapter(skip_blank=item.skip_blank)
        self._scales = [Scale(len(trait.levels), trait.ordered) for trait in item.traits.values()]

    def run(self, data: Dataset, parts: Sequence[Part], fit_elsewhere: FitElsewhere | None = None) -> Outcome:
        """With one part, its model ships. With folds, a further model is fitted on all rows."""
        sets = [data[part.fit] for part in parts]
        if len(parts) > 1:
            sets.append(data[np.unique(np.concatenate([part.fit for part in parts]))])
        if fit_elsewhere and len(sets) > 1:
            models = fit_elsewhere(self.item, sets)
        else:
            models = [self.fit(rows, f"Fitting {k + 1} of {len(sets)}") for k, rows in enumerate(sets)]
        fitted = models[: len(parts)]
        unseen = [np.setdiff1d(np.union1d(part.choose, part.judge), part.fit) for part in parts]

        logits = np.full((len(fitted[0].checkpoints), len(data), sum(s.size for s in self._scales)), np.nan)
        for model, rows in zip(fitted, unseen, strict=True):
            logits[:, rows] = [self._logits(adapter, data.inputs[rows], 0)[0] for adapter in model.checkpoints]

        def choose_on(rows: np.ndarray) -> Choices:
            return choose(logits[:, rows], data.first[rows], self._scales, with_cuts=self.item.kind == "text")

        held_out = []
        for k, (model, part, rows) in enumerate(zip(fitted, parts, unseen, strict=True)):
            choices = choose_on(part.choose)
            adapter, familiarity = self._finish(model, choices, data[part.fit])
            report = partial(self.progress, f"Judging {k + 1} of {len(parts)}")
            views, method, measures = self._predict(adapter, familiarity, choices, data.inputs[rows], report)
            held_out.append(HeldOut(rows, np.isin(rows, part.judge), views, method, measures))

        if len(parts) > 1:
            choices = choose_on(np.concatenate(unseen))
            adapter, familiarity = self._finish(models[-1], choices, sets[-1])
        familiarity = familiarity.limited(np.concatenate([part.measures for part in held_out]))
        back = len(logits) - 1 - choices.checkpoint
        return Outcome(adapter, familiarity, choices, back, models[-1].augmented, held_out)

    def fit(self, data: Dataset, stage: str = "Fitting") -> Fitted:
        """Augment and fit. This is given the fitting rows alone, so no other row can leak in."""
        report = partial(self.progress, stage)
        report(0, 1)
        augmented = self._augment(data)
        examples = self._examples(data, augmented.rows)
        return Fitted(fit(self.backbone, examples, self.recipe, self._base, self.item.seed, report), augmented)

    def _augment(self, data: Dataset) -> Augmented:
        if self.item.kind == "drawing":
            return Augmented([], {})
        if self._reviewed is None:
            return self.augmenter(data, self.item.augmentation)
        ids = set(data.ids)
        passages = self.backbone.passages([row.text for row in self._reviewed])
        rows = [
            row
            for row, passage in zip(self._reviewed, passages, strict=True)
            if ids.issuperset(row.parents) and len(passage.tokens) <= self.backbone.window
        ]
        counts = {name: sum(row.trait == name for row in rows) for name in self.item.traits}
        return Augmented(rows, {name: {"method": "file", "rows": count} for name, count in counts.items() if count})

    def _examples(self, data: Dataset, synthetic: list[Synthetic]) -> Examples:
        written = [row for row in synthetic if row.mix is None]
        mixed = [row for row in synthetic if row.mix is not None]
        labels = np.full((len(synthetic), *data.labels.shape[1:]), np.nan)
        for k, row in enumerate(written + mixed):
            labels[k, list(self.item.traits).index(row.trait), 0] = row.level
        row_of = {name: row for row, name in enumerate(data.ids)}
        weighted = self.item.kind == "drawing" or self.item.augmentation != "none"
        return Examples(
            inputs=[*data.inputs, *(self.backbone.passages([row.text for row in written]) if written else ())],
            labels=torch.tensor(np.concatenate([data.labels, labels])).float(),
            scales=[replace(scale, weighted=weighted) for scale in self._scales],
            blends=[(row_of[row.parents[0]], row_of[row.parents[1]], row.mix or 0) for row in mixed],
        )

    def _finish(self, model: Fitted, choices: Choices, fitted_on: Dataset) -> tuple[Adapter, Familiarity]:
        adapter = choices.calibrated(model.checkpoints[choices.checkpoint])
        features = plain_features(self.backbone, list(fitted_on.inputs), adapter.to(self.backbone.runtime))
        return adapter, Familiarity.summarise(self.backbone, list(fitted_on.inputs), features)

    def _predict(
        self,
        adapter: Adapter,
        familiarity: Familiarity,
        choices: Choices,
        inputs: np.ndarray,
        report: Callable[[int, int], None],
    ) -> tuple[np.ndarray, Method, np.ndarray]:
        method = method_of(self.item, dict(zip(self.item.traits, map(list, choices.cuts), strict=True)), None)
        views = []
        for view in range(method.views):
            logits, features = self._logits(adapter, inputs, view)
            views.append(softmax(logits, method.sizes))
            if view == 0:
                measures = familiarity.measure(self.backbone, list(inputs), features)
            report(view + 1, method.views)
        return np.stack(views, axis=1), method, measures

    def _logits(self, adapter: Adapter, inputs: np.ndarray, view: int) -> tuple[np.ndarray, torch.Tensor]:
        features = plain_features(self.backbone, list(inputs), adapter.to(self.backbone.runtime), view)
        return adapter.logits(features, list(inputs)).numpy(), features
