"""Find an item's rare levels, apply a remedy, and for `auto`, find out whether any remedy helps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.metrics import average_precision_score

from suremark.inputs import ModelInput
from suremark.items import Item
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone, plain_features
from suremark.results import Response
from suremark_training.augmentation import alp, ease, llm, smote, substitute
from suremark_training.augmentation.remedy import RareLevel, Remedy, Synthetic, linear_probe
from suremark_training.data.dataset import Dataset, open_screen, rare_levels
from suremark_training.data.splits import stratified_folds
from suremark_training.fitting.examples import blend

REMEDIES: dict[str, Remedy] = {
    "smote": smote.smote,
    "ease": ease.ease,
    "alp": alp.alp,
    "substitute": substitute.substitute,
    "llm": llm.llm,
}
COMPARED = ("weighting", "smote", "ease")  # these need nothing more installed, so `auto` is the same on every machine
COMPARISON_FOLDS = 3
COMPARED_ROWS = 2_000  # of the levels that are not rare, at most
RESAMPLES = 200
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Augmented:
    rows: list[Synthetic]
    record: dict[str, Any]  # by rare trait: the method used, its number of rows, and any comparison


class Augmenter:
    def __init__(self, item: Item, backbone: Backbone) -> None:
        self._item, self._backbone, self._screen = item, backbone, open_screen(item)
        self._features: dict[str, np.ndarray] = {}

    def __call__(self, data: Dataset, method: str) -> Augmented:
        """Synthetic rows for every rare trait, made from `data` and nothing else."""
        rows, record = [], {}
        for t, name in enumerate(self._item.traits):
            if levels := rare_levels(data.first[:, t]):
                labelled = data[np.isfinite(data.first[:, t])]
                entry: dict[str, Any] = self._compare(labelled, t, levels) if method == "auto" else {"method": method}
                made = self._make(labelled, t, levels, entry["method"])
                rows += made
                record[name] = entry | {"rows": len(made)}
        return Augmented(rows, record)

    def reviewed(self, data: Dataset, rows: list[Synthetic]) -> Augmented:
        """Of the rows in a reviewed file, those that were made from `data` and nothing else."""
        ids = set(data.ids)
        rows = self._usable([row for row in rows if ids.issuperset(row.parents)])
        counts = {name: sum(row.trait == name for row in rows) for name in self._item.traits}
        return Augmented(rows, {name: {"method": "file", "rows": count} for name, count in counts.items() if count})

    def inputs(self, texts: list[str]) -> list[ModelInput]:
        """The backbone's inputs for texts that it can take, cleaned as real responses are."""
        return list(filter(None, self._prepare(texts)))

    def _make(self, data: Dataset, t: int, levels: list[int], method: str) -> list[Synthetic]:
        if method not in REMEDIES:
            return []
        name, labels = list(self._item.traits)[t], data.first[:, t].astype(int)
        ids, texts = data.ids.tolist(), [passage.text for passage in data.inputs]
        rng = np.random.default_rng([self._item.seed, t])
        rare_ones = [RareLevel(self._item, name, k, ids, texts, labels, self._embed) for k in levels if k in labels]
        return self._usable([row for rare in rare_ones for row in REMEDIES[method](rare, rng)])

    def _usable(self, rows: list[Synthetic]) -> list[Synthetic]:
        """Without the texts that the backbone cannot take, such as those that came out too long."""
        screened = self._prepare([row.text for row in rows])
        return [row for row, found in zip(rows, screened, strict=True) if row.mix is not None or found]

    def _prepare(self, texts: list[str]) -> list[ModelInput | None]:
        responses = [Response("", self._item.id, text=text) for text in texts]
        return [screened.input for screened in self._screen.prepare(responses, self._backbone)]

    def _compare(self, data: Dataset, t: int, levels: list[int]) -> dict[str, Any]:
        """Cross-validate each remedy against class weighting, on real rows, by average precision on the rare levels."""
        rng = np.random.default_rng(self._item.seed)
        data = data[np.isin(data.first[:, t], levels) | (rng.permutation(len(data)) < COMPARED_ROWS)]
        labels = data.first[:, t].astype(int)
        if min(len(np.unique(data.groups[labels == level])) for level in levels) < 2 * COMPARISON_FOLDS:
            return {"method": "weighting", "note": "too few rare responses to compare remedies"}
        folds = stratified_folds(data.first[:, [t]], data.groups, COMPARISON_FOLDS, self._item.seed)
        predicted = {m: self._cross_validate(data, t, levels, m, folds) for m in COMPARED}

        def precision(method: str, rows: np.ndarray) -> float:
            scores = (average_precision_score(labels[rows] == k, predicted[method][rows, k]) for k in levels)
            return float(np.mean(list(scores)))

        by_level = [np.flatnonzero(labels == level) for level in np.unique(labels)]
        samples = [np.concatenate([rng.choice(rows, len(rows)) for rows in by_level]) for _ in range(RESAMPLES)]
        draws = {method: np.array([precision(method, rows) for rows in samples]) for method in predicted}
        scores = {method: precision(method, np.arange(len(data))) for method in predicted}
        noise = {method: float((draws[method] - draws["weighting"]).std()) for method in predicted}
        winners = [m for m in predicted if scores[m] - scores["weighting"] > STANDARD_ERRORS * noise[m]]
        comparison = {m: {"average_precision": scores[m], "standard_error_of_gain": noise[m]} for m in predicted}
        return {"method": max(winners, key=scores.__getitem__, default="weighting"), "comparison": comparison}

    def _cross_validate(self, data: Dataset, t: int, levels: list[int], method: str, folds: np.ndarray) -> np.ndarray:
        features, labels = self._embed([passage.text for passage in data.inputs]), data.first[:, t].astype(int)
        row_of = {name: row for row, name in enumerate(data.ids)}
        predicted = np.zeros((len(data), labels.max() + 1))
        for fold in np.unique(folds):
            fitted = folds != fold
            made = self._make(data[fitted], t, levels, method)
            blends = [(row_of[r.parents[0]], row_of[r.parents[1]], r.mix) for r in made if r.mix is not None]
            extra = blend(torch.from_numpy(features), blends).numpy() if blends else self._embed([r.text for r in made])
            model = linear_probe(
                np.vstack([features[fitted], extra]), np.array([*labels[fitted], *(r.level for r in made)])
            )
            predicted[np.ix_(~fitted, model.classes_)] = model.predict_proba(features[~fitted])
        return predicted

    def _embed(self, texts: list[str]) -> np.ndarray:
        new = [text for text in dict.fromkeys(texts) if text not in self._features]
        found = plain_features(self._backbone, self.inputs(new), Adapter())
        self._features.update(zip(new, found.numpy(), strict=True))
        return np.array([self._features[text] for text in texts], np.float32).reshape(-1, self._backbone.width)
