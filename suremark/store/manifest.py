"""The record of one version, which is a model's weights plus a policy for using them. It holds no student work.

So that releases can run side by side during an upgrade, a key that is added to any of these classes must default to
None, meaning "as before". None is never written, so only the versions that use the new key are closed to older readers.
"""

import hashlib
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from suremark.items import Policy, Rubric, Table
from suremark.results import ItemInfo

FORMAT = 2
WEIGHTS = "weights.safetensors"
SPLITS = "splits.json"
HELD_OUT = "held-out.parquet"
REPORT = "report.html"
STARTER = "starter"
NEXT_DOUBLING = 0.6  # what doubling the labels gains, as a share of what the doubling before it did


class Binding(BaseModel):
    """A part that decides results, so a reader must understand all of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Record(BaseModel):
    """A part that only says what happened. A reader keeps the keys that it does not know, and scores all the same."""

    model_config = ConfigDict(frozen=True, extra="allow")


class StoredFile(Binding):
    folder: str  # under the item's `files`; versions that share weights name the same one
    sha256: str


class Model(Binding):
    """What it takes, beside the weights file, to get the predictions that were validated."""

    backbone: str
    revision: str | None = None  # the hub's commit; None for a folder, and in format 1, which did not record it
    fingerprint: str
    cuts: dict[str, list[float]]  # by trait; a trait without cuts takes its most probable level
    cut_margin: float | None = None  # how near a cut confidence begins to fall; None lets it jump there
    by_distance: bool | None = None  # whether far levels lower confidence more than near ones do
    views: int
    eta: float
    early_stopping: bool
    skip_blank: bool
    # Of the training texts. A version that has these has a nonsense screen in its weights, which no reader may ignore.
    languages: list[str] | None = None


class Expected(Record):
    """What validation found, for monitoring to compare live scoring with."""

    deferral_rate: float
    level_shares: dict[str, list[float]]  # by trait, each level's share of the scores that the engine gave
    mean_views: float
    threshold_noise: float = 0  # the standard deviation of the deferral rate that `auto` would choose on other samples


class Outcome(StrEnum):
    NO_WORSE = "no worse"
    WORSE = "worse"
    UNSETTLED = "too little evidence"


class Difference(Record):
    """One figure of two versions, on the same responses."""

    name: str
    live: float
    new: float
    interval: list[float] | None = None  # of the new figure less the live one
    outcome: Outcome


class Comparison(Record):
    """How the version did against the one that was live when it was made."""

    version: int
    outcome: Outcome
    n: int = 0  # the responses that they were compared on
    differences: list[Difference] = []
    note: str | None = None  # why they could not be compared
    policy_changes: list[str] = []


class LearningCurve(Record):
    """The engine's agreement on held-out responses, when fitted on half of the rows and on all of them."""

    rows: list[int]
    statistic: str
    agreement: list[float]
    gain_interval: list[float]

    @property
    def advice(self) -> str:
        (few, many), (half, whole), (low, high) = self.rows, self.agreement, self.gain_interval
        found = (
            f"Going from {few:,} to {many:,} labelled responses took the engine's {self.statistic} from {half:.3f} to "
            f"{whole:.3f}, a change of {whole - half:+.3f} ({low:+.3f} to {high:+.3f})."
        )
        if low <= 0:
            return f"{found} That could be chance. Twice as many labels would add at most about {max(high, 0):.2f}."
        return f"{found} Twice as many labels would add roughly {min(NEXT_DOUBLING * (whole - half), 1 - whole):.2f}."


class TrainingRecord(Record):
    tables: list[Table]
    data_sha256: list[str]  # of each table
    inputs_sha256: str  # of everything that the version was made from
    settings: dict[str, Any]  # the rest of the item's recipe
    recipe: dict[str, Any]  # the hyperparameters
    runtime: str
    libraries: dict[str, str]
    epoch: int  # of the checkpoint that was kept
    splits: dict[str, int]
    left_out: dict[str, int]
    augmentation: dict[str, dict[str, Any]]
    learning_curve: LearningCurve | None = None  # with LoRA it would cost too much
    revision_of: int | None = None  # the version whose weights this one took, with another policy

    @property
    def used_reviewed_rows(self) -> bool:
        """`augment` sees the whole table, so its rows are not independent of the labels that judge a version."""
        return bool(self.settings.get("synthetic"))


class Manifest(Binding):
    format: int = FORMAT
    version: int
    created: datetime
    item: Rubric
    model: Model
    policy: Policy
    threshold: float | None = None  # what the policy's deferral came to; None defers everything
    files: dict[str, StoredFile]

    blockers: list[str]  # the gates that it did not pass, in words
    expected: Expected
    comparison: Comparison | None = None
    training: TrainingRecord
    validation: dict[str, Any]  # the report's figures, as `suremark evaluate --json` gives them; they are only shown

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        shares = {name: len(found) for name, found in self.expected.level_shares.items()}
        if WEIGHTS not in self.files or shares != {name: len(levels) for name, levels in self.item.levels.items()}:
            raise ValueError("its parts do not agree")
        return self

    @property
    def fingerprint(self) -> str:
        """Tells this version from one of the same number in another store, or in an item that was made again.

        Every release must give the same one, since routers and replicas compare theirs during an upgrade.
        """
        weights = self.files[WEIGHTS]
        return hashlib.sha256(f"{self.created.timestamp()} {weights.folder} {weights.sha256}".encode()).hexdigest()

    @property
    def stamp(self) -> str:
        """Enough of the fingerprint to send with each chunk."""
        return self.fingerprint[:8]

    def to_json(self) -> str:
        return self.model_dump_json(indent=1, exclude_none=True)

    def info(self) -> ItemInfo:
        item = self.item
        columns = {"id": item.columns.id, **item.response_columns}
        read_behind = self.policy.read_behind
        return ItemInfo(item.id, item.kind, self.version, item.levels, columns, read_behind, self.fingerprint)
