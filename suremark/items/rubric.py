"""What an item asks, how it is scored, and what its tables call things."""

from typing import Self

from pydantic import Field, field_validator, model_validator
from pydantic_core import PydanticKnownError

from suremark.items.settings import Names, Settings
from suremark.kinds import KINDS, Kind
from suremark.names import ITEM_ID, column_key, level_key
from suremark.results import score_columns


class Trait(Settings):
    levels: list[str] = Field(min_length=2)
    ordered: bool = True
    description: str | None = None
    second_rater: str | None = None

    @field_validator("levels")
    @classmethod
    def _distinct(cls, levels: list[str]) -> list[str]:
        if "" in levels or len(set(map(level_key, levels))) < len(levels):
            raise ValueError("levels must be distinct and not empty")
        return levels


class Columns(Settings):
    id: str = "id"
    image: str = "image"
    text: str = "text"
    student: str = "student"


class Rubric(Settings):
    id: str
    kind: str
    traits: dict[str, Trait] = Field(min_length=1)
    prompt: str | None = None
    columns: Columns = Columns()
    subgroups: Names = []

    @field_validator("id")
    @classmethod
    def _safe_id(cls, value: str) -> str:
        if not ITEM_ID.fullmatch(value):
            raise ValueError("use up to 100 letters, digits, '-', '_' and '.', starting with a letter or digit")
        return value

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, value: str) -> str:
        if value not in KINDS:
            raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, KINDS))})
        return value

    @model_validator(mode="after")
    def _distinct_columns(self) -> Self:
        written = score_columns(self.levels)
        read = [self.columns.id, *self.response_columns.values(), self.columns.student]
        for name, trait in self.traits.items():
            others = [column for column in written if column != name] + read
            if written.count(name) > 1 or column_key(name) in map(column_key, others):
                raise ValueError(f"the trait {name!r} has the name of another column; rename it")
            if trait.second_rater and column_key(trait.second_rater) == column_key(name):
                raise ValueError(f"the second_rater of {name!r} is its own column; name the other rater's")
        return self

    @property
    def response_kind(self) -> Kind:
        return KINDS[self.kind]

    @property
    def response_columns(self) -> dict[str, str]:
        """For each field that holds the student's work, the name of its column in this item's tables."""
        return {field: getattr(self.columns, field) for field in self.response_kind.columns}

    @property
    def levels(self) -> dict[str, list[str]]:
        return {name: trait.levels for name, trait in self.traits.items()}
