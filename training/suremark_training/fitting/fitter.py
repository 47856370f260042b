"""Fit one item's models: the ones that predict held-out rows, and the one that ships."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch

from suremark.items import Item
from suremark.models.adapter import Adapter
from suremark.models.backbone import plain_features
from suremark.models.families import load_backbone
from suremark.models.runtime import Runtime
from suremark.progress import Progress, silent
from suremark.scoring.confidence import Aggregation
from suremark.scoring.prediction import Predictor
from suremark.screens.familiarity import Familiarity
from suremark.store.manifest import Model
from suremark_training.augmentation.augmenter import Augmented, Augmenter
from suremark_training.augmentation.remedy import Synthetic
from suremark_training.augmentation.review import read_synthetic
from suremark_training.data.dataset import Dataset, open_screen
from suremark_training.data.splits import Part
from suremark_training.fitting.adapters import Examples, fit
from suremark_training.fitting.calibration import CUT_MARGIN, Calibration, choose
from suremark_training.fitting.loss import Scale
from suremark_training.fitting.trials import Trials
from suremark_training.gaming.lessons import Lessons
from suremark_training.validation.held_out import Predicted
from suremark_training.validation.robustness import Tricks

CALIBRATION_VIEWS = 8  # about as many as early stopping takes


@dataclass(frozen=True)
class Fit:
    """One run of fitting, before a checkpoint is chosen."""

    checkpoints: list[Adapter]
    augmented: Augmented


@dataclass(frozen=True)
class FittedItem:
    """The model that ships, and the predictions that it is judged by."""

    model: Model
    weights: dict[str, torch.Tensor]
    epoch: int
    augmented: Augmented
    predicted: list[Predicted]  # by each model that had rows held out from it
    tricks: Tricks


# Gives what `Fitter(item).fit` would for each set of rows.
FitElsewhere = Callable[[Item, list[Dataset]], list[Fit]]


class Fitter:
    def __init__(self, item: Item, progress: Progress = silent, runtime: Runtime | None = None) -> None:
        kind = item.response_kind
        self._reviewed = read_synthetic(item, item.synthetic) if item.synthetic else None
        self.backbone = load_backbone(kind.family, item.backbone, runtime or Runtime.detect("torch"))
        # With the commit in its backbone's name, the item loads the same weights on any other machine.
        self.item, self.progress = item.model_copy(update={"backbone": str(self.backbone.pretrained)}), progress
        self.hyperparameters = replace(kind.hyperparameters, **item.training.model_dump(exclude_none=True))
        self.augmenter = Augmenter(item, self.backbone)
        self._views = item.views if kind.has_views else 1
        weighted = not (kind.takes_remedies and item.augmentation == "none")
        self._scales = [Scale(len(trait.levels), trait.ordered, weighted) for trait in item.traits.values()]
        self._sizes = [scale.size for scale in self._scales]

    def run(self, data: Dataset, parts: Sequence[Part], fit_elsewhere: FitElsewhere | None = None) -> FittedItem:
        """With one part, its model ships. With folds, a further model is fitted on all rows."""
        sets = [data[part.fit] for part in parts]
        if len(parts) > 1:
            sets.append(data[np.unique(np.concatenate([part.fit for part in parts]))])
        if fit_elsewhere and len(sets) > 1:
            fits = fit_elsewhere(self.item, sets)
        else:
            fits = [self.fit(rows, f"Fitting {k + 1} of {len(sets)}") for k, rows in enumerate(sets)]

        views = range(min(self._views, CALIBRATION_VIEWS))
        logits = np.full((len(fits[0].checkpoints), len(data), len(views), sum(self._sizes)), np.nan)
        for k, (one, part) in enumerate(zip(fits, parts, strict=False)):
            for (checkpoint, adapter), view in product(enumerate(one.checkpoints), views):
                logits[checkpoint, part.unseen, view] = self._logits(adapter, data.inputs[part.unseen], view)
            self.progress("Calibrating", k + 1, len(parts))

        def calibrate_on(rows: np.ndarray) -> Calibration:
            with_cuts = self.item.response_kind.has_cuts
            return choose(logits[:, rows], data.first[rows], self._scales, self.item.eta, with_cuts)

        trials, tried = Trials(self.item, self.backbone, open_screen(self.item, data.languages), data), []
        for k, (one, part) in enumerate(zip(fits, parts, strict=False)):
            calibration = calibrate_on(part.choose)
            predictor = self._predictor(one, calibration, data[part.fit])
            tried.append(trials.run(part, predictor, partial(self.progress, f"Judging {k + 1} of {len(parts)}")))

        if len(parts) > 1:
            calibration = calibrate_on(np.concatenate([part.unseen for part in parts]))
            predictor = self._predictor(fits[-1], calibration, sets[-1])
        predictor, predicted, tricks = trials.conclude(predictor, tried)
        adapter = calibration.applied_to(fits[-1].checkpoints[calibration.checkpoint])  # at its full precision
        return FittedItem(
            model=self.model(calibration.cuts, data.languages),
            weights=replace(predictor, adapter=adapter).tensors(),
            epoch=self.hyperparameters.epochs - (len(logits) - 1 - calibration.checkpoint),
            augmented=fits[-1].augmented,
            predicted=predicted,
            tricks=tricks,
        )

    def fit(self, data: Dataset, stage: str = "Fitting") -> Fit:
        """Augment and fit. This is given the fitting rows alone, so no other row can leak in."""
        report = partial(self.progress, stage)
        report(0, 1)
        augmented = self._augment(data)
        examples, base = self._examples(data, augmented.rows), Adapter(skip_blank=self.item.skip_blank)
        return Fit(fit(self.backbone, examples, self.hyperparameters, base, self.item.seed, report), augmented)

    def model(self, cuts: Sequence[Sequence[float]], languages: list[str] | None = None) -> Model:
        """What a manifest says of a model of this item with these cuts."""
        item, pretrained = self.item, self.backbone.pretrained
        return Model(
            backbone=pretrained.name,
            revision=pretrained.revision,
            fingerprint=self.backbone.fingerprint,
            cuts={name: list(points) for name, points in zip(item.traits, cuts, strict=False) if points},
            cut_margin=CUT_MARGIN,
            views=self._views,
            eta=item.eta,
            early_stopping=item.early_stopping,
            skip_blank=item.skip_blank,
            languages=languages,
        )

    def _augment(self, data: Dataset) -> Augmented:
        if not self.item.response_kind.takes_remedies:
            return Augmented([], {})
        if self._reviewed is None:
            return self.augmenter(data, self.item.augmentation)
        return self.augmenter.reviewed(data, self._reviewed)

    def _examples(self, data: Dataset, synthetic: list[Synthetic]) -> Examples:
        written = [row for row in synthetic if row.mix is None]
        mixed = [row for row in synthetic if row.mix is not None]
        labels = np.full((len(synthetic), *data.labels.shape[1:]), np.nan)
        for k, row in enumerate(written + mixed):
            labels[k, list(self.item.traits).index(row.trait), 0] = row.level
        row_of = {name: row for row, name in enumerate(data.ids)}
        lessons = self._lessons(data, self.item.seed)
        return Examples(
            inputs=[*data.inputs, *self.augmenter.inputs([row.text for row in written])],
            labels=torch.tensor(np.concatenate([data.labels, labels])).float(),
            scales=self._scales,
            students=data.groups.tolist(),
            blends=[(row_of[row.parents[0]], row_of[row.parents[1]], row.mix or 0) for row in mixed],
            decoys=lessons.each_epoch(len(written)) if lessons else None,
        )

    def _lessons(self, data: Dataset, seed: int) -> Lessons | None:
        return Lessons(self.item, data, self.backbone, seed) if self.item.response_kind.has_words else None

    def _predictor(self, one: Fit, calibration: Calibration, fitted_on: Dataset) -> Predictor:
        """Its screens have no limits yet."""
        adapter = calibration.applied_to(one.checkpoints[calibration.checkpoint]).to(self.backbone.runtime)
        inputs, lessons = list(fitted_on.inputs), self._lessons(fitted_on, self.item.seed + 1)
        features = plain_features(self.backbone, inputs, adapter)
        return Predictor(
            adapter,
            Aggregation.of(self.item, self.model(calibration.cuts), None),
            Familiarity.summarise(self.backbone, inputs, features, fitted_on.groups.tolist()),
            lessons.screen(adapter, features) if lessons else None,
        )

    def _logits(self, adapter: Adapter, inputs: np.ndarray, view: int) -> np.ndarray:
        features = plain_features(self.backbone, list(inputs), adapter.to(self.backbone.runtime), view)
        return adapter.logits(features, list(inputs)).numpy()
