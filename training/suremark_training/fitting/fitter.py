"""Fit one item's models: the ones that predict held-out rows, and the one that ships."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import fmean
from typing import cast

import numpy as np
import torch

from suremark.items import Item
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.models.families import load_backbone
from suremark.models.runtime import Runtime
from suremark.progress import Progress, silent
from suremark.scoring.confidence import Aggregation, aggregate, softmax
from suremark.scoring.prediction import Predictor
from suremark.screens.familiarity import Familiarity
from suremark.store.manifest import LearningCurve, Model
from suremark_training.augmentation.augmenter import Augmented, Augmenter
from suremark_training.augmentation.remedy import Synthetic
from suremark_training.augmentation.review import read_synthetic
from suremark_training.data.dataset import Dataset, open_screen
from suremark_training.data.splits import Part
from suremark_training.fitting.adapters import fit
from suremark_training.fitting.calibration import CUT_MARGIN, Calibration, choose
from suremark_training.fitting.curve import half_of, learning_curve
from suremark_training.fitting.examples import Examples
from suremark_training.fitting.loss import Scale
from suremark_training.fitting.remembering import Remembering
from suremark_training.fitting.trials import Trials
from suremark_training.gaming.lessons import Lessons
from suremark_training.validation.held_out import Predicted
from suremark_training.validation.robustness import Tricks

READ_TOGETHER = 128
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
    curve: LearningCurve | None


# Gives what `Fitter(item).fit` would for each set of rows.
FitElsewhere = Callable[[Item, list[Dataset]], list[Fit]]


class Fitter:
    def __init__(self, item: Item, progress: Progress = silent, runtime: Runtime | None = None) -> None:
        kind = item.response_kind
        self._reviewed = read_synthetic(item, item.synthetic) if item.synthetic else None
        self.backbone = load_backbone(kind.family, item.backbone, runtime or Runtime.detect("torch"))
        # With the commit in its backbone's name, the item loads the same weights on any other machine.
        self.item, self.progress = item.model_copy(update={"backbone": str(self.backbone.pretrained)}), progress
        self._views, self._base = item.views if kind.has_views else 1, Adapter(skip_blank=item.skip_blank)
        self.hyperparameters = replace(item.hyperparameters, views=min(item.hyperparameters.views, self._views))
        self._remembering = cast(Backbone, Remembering(self.backbone))
        self.augmenter = Augmenter(item, self._remembering)
        weighted = not (kind.takes_remedies and item.augmentation == "none")
        self._scales = [Scale(len(trait.levels), trait.ordered, weighted) for trait in item.traits.values()]
        self._sizes = [scale.size for scale in self._scales]

    def run(self, data: Dataset, parts: Sequence[Part], fit_elsewhere: FitElsewhere | None = None) -> FittedItem:
        """With one part, its model ships. With folds, a further model is fitted on all rows."""
        sets, frozen = [part.fit for part in parts], not self.hyperparameters.epochs
        if len(parts) > 1:
            sets.append(np.unique(np.concatenate(sets)))
        if frozen:
            self._read(data)
        if fit_elsewhere and len(sets) > 1 and not frozen:  # elsewhere, each fold would read the responses again
            fits = fit_elsewhere(self.item, [data[rows] for rows in sets])
        else:
            fits = [self.fit(data[rows], f"Fitting {k + 1} of {len(sets)}") for k, rows in enumerate(sets)]
        logits = self._held_out_logits(data, parts, fits)
        lessons = self._lessons(data, sets)

        trials = Trials(self.item, self._remembering, self.backbone, open_screen(self.item, data.languages), data)
        tried = []
        for k, (one, part) in enumerate(zip(fits, parts, strict=False)):
            report = partial(self.progress, f"Judging {k + 1} of {len(parts)}")
            report(0, 1)
            calibration = self._calibration(logits, data, part.choose)
            tried.append(trials.run(part, self._predictor(one, calibration, data, part.fit, lessons), report))

        predictor = tried[0].predictor
        if len(parts) > 1:
            calibration = self._calibration(logits, data, np.concatenate([part.unseen for part in parts]))
            predictor = self._predictor(fits[-1], calibration, data, sets[-1], lessons)
        self.progress("Setting the screens' limits", 0, 1)
        predictor, predicted, tricks = trials.conclude(predictor, tried)
        lora = fits[-1].checkpoints[calibration.checkpoint].lora  # at its full precision
        return FittedItem(
            model=self.model(calibration.cuts, data.languages),
            weights=replace(predictor, adapter=replace(predictor.adapter, lora=lora)).tensors(),
            epoch=0 if frozen else self.hyperparameters.epochs - (len(logits) - 1 - calibration.checkpoint),
            augmented=fits[-1].augmented,
            predicted=predicted,
            tricks=tricks,
            curve=self._curve(data, parts, fits, logits) if frozen else None,
        )

    def fit(self, data: Dataset, stage: str = "Fitting") -> Fit:
        """Augment and fit. This is given the fitting rows alone, so no other row can leak in."""
        self.progress(stage, 0, 1)
        return self._fit(data, self._augment(data), stage)

    def model(self, cuts: Sequence[Sequence[float]], languages: list[str] | None = None) -> Model:
        """What a manifest says of a model of this item with these cuts."""
        item, pretrained = self.item, self.backbone.pretrained
        return Model(
            backbone=pretrained.name,
            revision=pretrained.revision,
            fingerprint=self.backbone.fingerprint,
            cuts={name: list(points) for name, points in zip(item.traits, cuts, strict=False) if points},
            cut_margin=CUT_MARGIN,
            by_distance=True,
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
        return Examples(
            inputs=[*data.inputs, *self.augmenter.inputs([row.text for row in written])],
            labels=torch.tensor(np.concatenate([data.labels, labels])).float(),
            scales=self._scales,
            students=data.groups.tolist(),
            blends=[(row_of[row.parents[0]], row_of[row.parents[1]], row.mix or 0) for row in mixed],
        )

    def _fit(self, data: Dataset, augmented: Augmented, stage: str) -> Fit:
        examples, report = self._examples(data, augmented.rows), partial(self.progress, stage)
        return Fit(
            fit(self._remembering, examples, self.hyperparameters, self._base, self.item.seed, report), augmented
        )

    def _read(self, data: Dataset) -> None:
        """This is most of the work for a frozen backbone. Done first, it can show its progress."""
        inputs = sorted(data.inputs, key=lambda x: x.length)
        work = list(product(range(self._views), range(0, len(inputs), READ_TOGETHER)))
        for done, (view, start) in enumerate(work):
            self._remembering.states(inputs[start : start + READ_TOGETHER], self._base, view)
            self.progress("Reading the responses", done + 1, len(work))

    def _held_out_logits(self, data: Dataset, parts: Sequence[Part], fits: Sequence[Fit]) -> np.ndarray:
        """(checkpoints, rows, views, levels), each row by the model that was not fitted on it."""
        views = range(min(self._views, CALIBRATION_VIEWS))
        logits = np.full((len(fits[0].checkpoints), len(data), len(views), sum(self._sizes)), np.nan)
        for k, (one, part) in enumerate(zip(fits, parts, strict=False)):
            inputs = list(data.inputs[part.unseen])
            for (checkpoint, adapter), view in product(enumerate(one.checkpoints), views):
                features = plain_features(self._remembering, inputs, adapter.to(self.backbone.runtime), view)
                logits[checkpoint, part.unseen, view] = adapter.logits(features, inputs).numpy()
            self.progress("Calibrating", k + 1, len(parts))
        return logits

    def _calibration(self, logits: np.ndarray, data: Dataset, rows: np.ndarray) -> Calibration:
        return choose(logits[:, rows], data.first[rows], self._scales, self.item.eta)

    def _lessons(self, data: Dataset, sets: Sequence[np.ndarray]) -> Lessons | None:
        has_words = self.item.response_kind.has_words
        return Lessons(self.item, data, sets, self._remembering, self.item.seed) if has_words else None

    def _predictor(
        self, one: Fit, calibration: Calibration, data: Dataset, rows: np.ndarray, lessons: Lessons | None
    ) -> Predictor:
        """For a model that was fitted on `rows`. Its screens have no limits yet."""
        adapter, inputs = calibration.applied_to(one.checkpoints[calibration.checkpoint]), list(data.inputs[rows])
        bare = replace(adapter, detectors={}).to(self.backbone.runtime)
        embeddings = self.backbone.embedding(
            inputs, [bare] * len(inputs), plain_features(self._remembering, inputs, bare)
        )
        adapter, gaming = lessons.taught(adapter, rows) if lessons else (adapter, None)
        return Predictor(
            adapter.to(self.backbone.runtime),
            Aggregation.of(self.item, self.model(calibration.cuts), None),
            Familiarity.summarise(inputs, embeddings, data.groups[rows].tolist()),
            gaming,
        )

    def _curve(self, data: Dataset, parts: Sequence[Part], fits: Sequence[Fit], logits: np.ndarray) -> LearningCurve:
        """Fit each model again on half of its rows, and predict the same held-out rows."""
        halves, refits = [half_of(part.fit, data.groups, self.item.seed) for part in parts], []
        for rows, one in zip(halves, fits, strict=False):
            ids = set(data.ids[rows])
            synthetic = [row for row in one.augmented.rows if ids.issuperset(row.parents)]
            refits.append(self._fit(data[rows], Augmented(synthetic, {}), "Measuring the learning curve"))
        unseen = np.concatenate([part.unseen for part in parts])

        def levels(found: np.ndarray) -> np.ndarray:
            chosen = self._calibration(found, data, unseen)
            views = softmax(found[chosen.checkpoint, unseen] * chosen.gain + chosen.shift, self._sizes)
            return aggregate(views, Aggregation.of(self.item, self.model(chosen.cuts), None)).levels

        sizes = [fmean(map(len, halves)), fmean(len(part.fit) for part in parts)]
        engines = [levels(self._held_out_logits(data, parts, refits)), levels(logits)]
        return learning_curve(sizes, engines, data.first[unseen], data.groups[unseen], self._scales)
