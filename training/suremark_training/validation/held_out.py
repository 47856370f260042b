"""The rows that a version is judged on: what models that never saw them predicted, and what the raters said.

A version stores these, so that any policy can be applied to them later with no model. They hold no student work.
"""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from suremark.errors import NeedsUpgrade, SuremarkError
from suremark.items import Item, Rubric
from suremark.results import Reason
from suremark.scoring.confidence import Aggregation, replay_views
from suremark.scoring.decision import Screens, decide
from suremark.store import Manifest, Store
from suremark.store.manifest import HELD_OUT, Model
from suremark_training.data.dataset import Dataset
from suremark_training.data.splits import hashed_ids
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.robustness import Tricks, Tried

Cuts = Sequence[Sequence[float]]  # by trait
FACTS = ("salt", "cuts", "phrases", "least_named", "tricks")
COLUMNS = ("ids", "groups", "judged", "models", "views", "reasons", "alerts", "familiar", "labels", "subgroups")
SMALL_GROUP = "unnamed small group"


class Predicted(NamedTuple):
    """What one model made of the rows that were held out from it."""

    rows: np.ndarray
    judged: np.ndarray
    cuts: Cuts
    views: np.ndarray
    familiar: np.ndarray
    nonsense: np.ndarray


class Replayed(NamedTuple):
    """What the service would answer for each row."""

    probabilities: np.ndarray
    levels: np.ndarray
    confidence: np.ndarray
    views: np.ndarray  # how many it would take
    reasons: np.ndarray  # "" where the row is scored


@dataclass(frozen=True)
class HeldOut:
    """The arrays have one entry for each response."""

    rubric: Rubric
    model: Model
    salt: str
    cuts: list[Cuts]  # of each model that made predictions
    phrases: list[str]  # the item's own alert phrases, as they were when `alerts` was found
    least_named: int  # the names of subgroups with fewer judged rows than this were not kept

    ids: np.ndarray  # hashed with the salt
    groups: np.ndarray  # responses that share a student or an answer have one number
    judged: np.ndarray  # false where the row's label helped to calibrate its own prediction
    models: np.ndarray  # which model predicted the row
    views: np.ndarray  # (responses, views, levels): probabilities
    reasons: np.ndarray  # from the screens that no policy changes
    alerts: np.ndarray  # by phrases
    familiar: np.ndarray
    labels: np.ndarray  # (responses, traits, 2 raters)
    subgroups: np.ndarray  # (responses, subgroup columns)

    tricks: Tricks = field(default_factory=dict)  # none where responses have no words

    @classmethod
    def of(
        cls, item: Item, model: Model, data: Dataset, predicted: Sequence[Predicted], tricks: Tricks, salt: str
    ) -> "HeldOut":
        data = data[np.concatenate([part.rows for part in predicted])]
        nonsense = np.concatenate([part.nonsense for part in predicted])
        screens = (Screens(reason=own, nonsense=also) for own, also in zip(data.reasons, nonsense, strict=True))
        judged = np.concatenate([part.judged for part in predicted])
        return cls(
            rubric=Rubric.of(item),
            model=model,
            salt=salt,
            cuts=[part.cuts for part in predicted],
            phrases=item.alerts,
            least_named=item.gates.min_subgroup,
            ids=hashed_ids(salt, data.ids),
            groups=data.groups,
            judged=judged,
            models=np.repeat(np.arange(len(predicted)), [len(part.rows) for part in predicted]),
            views=np.concatenate([part.views for part in predicted]),
            reasons=np.array([decide(found, 1, 0)[1].value for found in screens], dtype=object),
            alerts=data.alerts,
            familiar=np.concatenate([part.familiar for part in predicted]),
            labels=data.labels,
            subgroups=_without_small_names(data.subgroups, judged, item.gates.min_subgroup),
            tricks=tricks,
        )

    @classmethod
    def stored(cls, store: Store, manifest: Manifest) -> "HeldOut":
        rubric, model = manifest.item, manifest.model
        if HELD_OUT not in manifest.files:
            raise SuremarkError(
                f"Version {manifest.version} of {rubric.id} is from a release that kept no held-out predictions. "
                "Train the item again."
            )
        table = pyarrow.parquet.ParquetFile(io.BytesIO(store.read(manifest, HELD_OUT))).read()
        if unknown := [name for name in table.column_names if name not in COLUMNS]:
            raise NeedsUpgrade(f"The held-out rows of {rubric.id} have {unknown[0]}, from a newer Suremark. Upgrade.")
        texts = ("ids", "reasons", "subgroups")
        arrays: dict[str, Any] = {
            name: np.array(table[name].to_pylist(), object if name in texts else None) for name in COLUMNS
        }
        facts = json.loads(table.schema.metadata[b"suremark"])
        facts["tricks"] = {name: Tried(*tried) for name, tried in facts["tricks"].items()}
        return cls(rubric, model, **{name: facts[name] for name in FACTS}, **arrays)

    def to_parquet(self) -> bytes:
        facts = {"suremark": json.dumps({name: getattr(self, name) for name in FACTS})}
        table, file = pa.table({name: getattr(self, name).tolist() for name in COLUMNS}, metadata=facts), io.BytesIO()
        pyarrow.parquet.write_table(table, file)
        return file.getvalue()

    @property
    def out_of_fold(self) -> bool:
        return len(self.cuts) > 1

    @property
    def hides_names(self) -> bool:
        return any(name.startswith(SMALL_GROUP) for name in self.subgroups[self.judged].flat)

    @cached_property
    def _screens(self) -> list[Screens]:
        return list(map(Screens, self.alerts.tolist(), map(Reason, self.reasons), self.familiar.tolist()))

    def replay(self, threshold: float | None) -> Replayed:
        """Answer every row as the service would: with the same early stopping, and by the same `decide`."""
        shipped, parts = Aggregation.of(self.rubric, self.model, threshold), []
        for number, cuts in enumerate(self.cuts):  # each model's rows lie together, in this order
            aggregation = replace(shipped, cuts=tuple(map(tuple, cuts)))
            found, views = replay_views(self.views[self.models == number], aggregation)
            parts.append((found.probabilities, found.levels, found.confidence, views))
        probabilities, levels, confidence, views = map(np.concatenate, zip(*parts, strict=True))
        decisions = map(decide, self._screens, confidence.tolist(), repeat(threshold))
        reasons = np.array([reason for _, reason in decisions], dtype=object)
        return Replayed(probabilities, levels, confidence, views, reasons)

    def evidence(self, threshold: float | None) -> Evidence:
        """The judged rows, as the service would answer them."""
        replayed, judged = self.replay(threshold), self.judged
        return Evidence(
            human=self.labels[judged, :, 0],
            second=self.labels[judged, :, 1],
            engine=replayed.levels[judged].astype(float),
            confidence=replayed.confidence[judged],
            scored=replayed.reasons[judged] == Reason.NONE,
            reasons=replayed.reasons[judged],
            subgroups=dict(zip(self.rubric.subgroups, self.subgroups[judged].T, strict=True)),
            students=self.groups[judged],
            strata=np.zeros(judged.sum(), int),
        )


def _without_small_names(subgroups: np.ndarray, judged: np.ndarray, least: int) -> np.ndarray:
    """A small group's name could identify a student, so it is replaced by a number."""
    hidden = subgroups.copy()
    for column in hidden.T:
        sizes, numbers = Counter(column[judged]), dict[str, int]()
        for row, name in enumerate(column):
            if name and sizes[name] < least:
                column[row] = f"{SMALL_GROUP} {numbers.setdefault(name, len(numbers) + 1)}"
    return hidden
