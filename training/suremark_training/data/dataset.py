"""An item's scored responses, screened as the service would screen them, and ready for its backbone."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from suremark import files
from suremark.errors import ResponseError, SuremarkError
from suremark.inputs.markup import clean
from suremark.inputs.tables import refuse
from suremark.items import Item
from suremark.kinds import Screen, Screened, Setting
from suremark.limits import MAX_TEXT_CHARACTERS
from suremark.results import Decision, Reason, Response
from suremark.scoring.batching import response_batches
from suremark.screens.alerts import needs_a_reader
from suremark.screens.language import common_languages
from suremark_training.data.labels import Labelled
from suremark_training.data.splits import link
from suremark_training.data.tables import first_labels, responses_of, scarce_levels

if TYPE_CHECKING:
    from suremark.models.backbone import Backbone

RARE = 5  # a level is rare when the commonest is more than this many times as common


@dataclass(frozen=True)
class Dataset:
    """Arrays with one entry for each response."""

    ids: np.ndarray
    inputs: np.ndarray  # of ModelInput
    labels: np.ndarray  # (responses, traits, 2 raters): a level's position, or NaN
    groups: np.ndarray  # responses that share a student or an answer have one number, and are never split up
    subgroups: np.ndarray  # (responses, subgroup columns)
    representative: np.ndarray  # whether it may set a threshold and judge, and not only be fitted on
    reasons: np.ndarray  # of Reason: why its kind's screens would defer it, whatever its confidence
    alerts: np.ndarray
    left_out: Counter[str]  # the rows that no model can learn from, by cause
    languages: list[str] | None  # of the texts; None where responses have no words

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        arrays = (field.name for field in fields(self) if field.type is np.ndarray)
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    @property
    def first(self) -> np.ndarray:
        """The first rater's labels, which the engine is held to."""
        return self.labels[:, :, 0]


def load_dataset(item: Item, rows: list[Labelled], backbone: "Backbone") -> Dataset:
    problems: list[str] = []
    texts = (clean(row.row.cells["text"][:MAX_TEXT_CHARACTERS]).text for row in rows)
    languages = common_languages(texts) if item.response_kind.has_words else None
    screen = partial(open_screen(item, languages).prepare, backbone=backbone)
    kept, left_out = screen_rows(item, rows, screen, problems)
    refuse(problems)
    rows, inputs = [row for row, _ in kept], [screened.input for _, screened in kept if screened.input]
    refuse(scarce_levels(item, first_labels(item, rows)))
    students = [row.row.cells.get("student", "").strip() for row in rows]
    return Dataset(
        ids=np.array([row.id for row in rows], dtype=object),
        inputs=np.array(inputs, dtype=object),
        labels=np.array([[row.first, row.second] for row in rows]).transpose(0, 2, 1),
        groups=link(students, [x.identity for x in inputs]),
        subgroups=np.array([list(row.subgroups.values()) for row in rows], dtype=object),
        representative=np.array([row.representative for row in rows]),
        reasons=np.array([screened.reason for _, screened in kept], dtype=object),
        alerts=np.array([needs_a_reader(row.row.cells.get("text", ""), item.alerts) for row in rows]),
        left_out=left_out,
        languages=languages,
    )


def open_screen(item: Item, languages: Sequence[str] | None = None) -> Screen:
    """With the starter image that the item file names. A version has its own copy."""
    starter = files.read(item.starter) if item.starter else None
    try:
        return item.response_kind.screen(Setting(item.prompt, starter, languages))
    except ResponseError as error:
        raise SuremarkError(f"Cannot use the starter image {item.starter}: {error}.") from None


def screen_rows(
    item: Item, rows: list[Labelled], screen: Callable[[Sequence[Response]], list[Screened]], problems: list[str]
) -> tuple[list[tuple[Labelled, Screened]], Counter[str]]:
    """The rows that a model can learn from, and a count of the others. Unreadable ones are added to `problems`."""
    kept, left_out = [], Counter[str]()
    results = chain.from_iterable(map(screen, response_batches(responses_of(item, rows))))
    for row, screened in zip(rows, results, strict=True):
        if screened.reason.decision is Decision.ERROR:
            problems.append(f"{row.row.place}: {screened.detail}. Fix or remove the row.")
        elif screened.input is None and screened.reason is not Reason.NONE:
            left_out[screened.reason.value] += 1
        elif np.isnan(row.first).all():
            left_out["no_label"] += 1
        else:
            kept.append((row, screened))
    return kept, left_out


def rare_levels(labels: np.ndarray) -> list[int]:
    counts = np.bincount(labels[np.isfinite(labels)].astype(int))
    return np.flatnonzero((counts > 0) & (counts * RARE < counts.max(initial=0))).tolist()
