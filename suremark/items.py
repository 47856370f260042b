"""The item file: one assessment question, its rubric, and how to train and score it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from suremark import storage
from suremark.errors import SuremarkError
from suremark.names import ITEM_ID, column_key, level_key
from suremark.results import Kind, score_columns

DEFAULT_BACKBONES = {"drawing": "vit_base_patch16_224", "text": "sentence-transformers/all-MiniLM-L6-v2"}
ONLY_FOR = {"drawing": ("starter",), "text": ("alerts", "llm", "synthetic")}

Share = Annotated[float, Field(ge=0, le=1)]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Names = Annotated[list[str], _ONE_OR_MANY]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)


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


class Table(Settings):
    path: str
    representative: bool | None = None  # by default, only an item's first table is
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class Columns(Settings):
    id: str = "id"
    image: str = "image"
    text: str = "text"
    student: str = "student"


class Deferral(Settings):
    budget: Annotated[float, Field(ge=0, lt=1)] | None = None
    max_disagreement: Annotated[float, Field(gt=0, lt=1)] | None = None
    threshold: Share | None = None

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of budget, max_disagreement and threshold")
        return self


class Gates(Settings):
    qwk: float = 0.70
    qwk_drop: float = 0.10
    smd: float = 0.15
    dsm: float = 0.10
    min_cases: int = Field(default=50, ge=2)
    min_rare: int = Field(default=10, ge=1)  # outside the commonest level: a kappa on a handful can pass by luck
    min_subgroup: int = Field(default=20, ge=2)


class Training(Settings):
    """Overrides of the default recipe for the item's kind."""

    epochs: int | None = Field(default=None, ge=0)
    learning_rate: float | None = Field(default=None, gt=0)
    batch_size: int | None = Field(default=None, ge=1)
    rank: int | None = Field(default=None, ge=1)


class Llm(Settings):
    url: str = Field(pattern=r"^https?://[^@?]+$")  # no credentials: the item is copied into the store
    model: str
    timeout: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0)


class Rule(Settings):
    level: str
    when: dict[str, Names] = {}


class Item(Settings):
    id: str
    kind: Kind
    data: Annotated[list[Table], _ONE_OR_MANY] = Field(min_length=1)
    traits: dict[str, Trait] = Field(min_length=1)
    prompt: str | None = None
    columns: Columns = Columns()
    subgroups: Names = []
    backbone: str = Field(default_factory=lambda fields: DEFAULT_BACKBONES[fields["kind"]])
    deferral: Deferral = Deferral(budget=0.25)
    read_behind: Share = 0.02
    gates: Gates = Gates()
    progression: list[Rule] = []
    folds: int | None = Field(default=None, ge=0, le=20)
    seed: int = Field(default=0, ge=0, lt=2**32)
    training: Training = Training()

    views: int = Field(default=20, ge=1, le=200)
    eta: float = Field(default=0.75, gt=0, le=1)
    early_stopping: bool = True
    skip_blank: bool = True
    starter: str | None = None

    augmentation: Literal["auto", "none", "weighting", "smote", "ease", "alp", "substitute", "llm"] = "auto"
    synthetic: str | None = None
    llm: Llm | None = None
    alerts: Names = []

    @field_validator("id")
    @classmethod
    def _safe_id(cls, value: str) -> str:
        if not ITEM_ID.fullmatch(value):
            raise ValueError("use up to 100 letters, digits, '-', '_' and '.', starting with a letter or digit")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        written = score_columns(self.levels)
        read = [self.columns.id, getattr(self.columns, self.content), self.columns.student]
        for name, trait in self.traits.items():
            others = [column for column in written if column != name] + read
            if written.count(name) > 1 or column_key(name) in map(column_key, others):
                raise ValueError(f"the trait {name!r} has the name of another column; rename it")
            if trait.second_rater and column_key(trait.second_rater) == column_key(name):
                raise ValueError(f"the second_rater of {name!r} is its own column; name the other rater's")
        for kind, keys in ONLY_FOR.items():
            for key in keys:
                if kind != self.kind and getattr(self, key):
                    raise ValueError(f"{key} is only for items of kind {kind}; remove it")
        if self.kind == "drawing" and self.augmentation not in ("auto", "none"):
            raise ValueError(f"augmentation: {self.augmentation} is only for text; drawings are varied in training")
        for rule in self.progression:
            for name, levels in rule.when.items():
                if not set(levels) <= set(self.levels.get(name, ())):
                    raise ValueError(f"the progression rule for {rule.level!r} names an unknown trait or level: {name}")
        return self

    @property
    def levels(self) -> dict[str, list[str]]:
        return {name: trait.levels for name, trait in self.traits.items()}

    @property
    def content(self) -> str:
        """The table column that holds the response."""
        return "image" if self.kind == "drawing" else "text"

    def progression_level(self, given: dict[str, str]) -> str | None:
        """The level of the first rule whose conditions all hold."""
        matches = (rule for rule in self.progression if all(given[name] in ok for name, ok in rule.when.items()))
        return next((rule.level for rule in matches), None)


def load_item(path: str | Path, overrides: Sequence[str] = (), encoding: str = "utf-8") -> Item:
    """Read an item file, apply `KEY=VALUE` overrides, and resolve its paths against the file's folder."""
    path = str(path)
    fields = _parse(storage.read(path), path)
    if not isinstance(fields, dict):
        raise SuremarkError(f"{path} is not an item file. It needs the keys id, kind, data and traits.")
    for override in overrides:
        _override(fields, override)
    try:
        item = Item.model_validate(fields)
    except ValidationError as error:
        problems = [_explain(e) for e in error.errors() if e["type"] != "default_factory_not_called"]
        raise SuremarkError("\n".join(f"{path}: {problem}" for problem in problems)) from None

    tables = [
        table.model_copy(update={"path": storage.beside(path, table.path), "encoding": table.encoding or encoding})
        for table in item.data
    ]
    resolved: dict[str, Any] = {"data": tables}
    resolved |= {key: storage.beside(path, name) for key in ("starter", "synthetic") if (name := getattr(item, key))}
    for folder in (Path(path).parent / item.backbone, Path(item.backbone).expanduser()):
        if folder.is_dir():
            resolved.setdefault("backbone", str(folder.resolve()))
    return item.model_copy(update=resolved)


def _parse(source: bytes | str, name: str) -> Any:
    try:  # every scalar stays a string, so that the levels No and 01 are not read as false and 1
        return yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SuremarkError(f"{name} is not valid YAML: {error}") from None


def _override(fields: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise SuremarkError(f"--set {override} has no value. Write KEY=VALUE, as in deferral.budget=0.2.")
    *parents, last = key.strip().split(".")
    if parents == ["deferral"]:  # the policies exclude each other
        fields["deferral"] = {}
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise SuremarkError(f"--set {override}: {parent} has no keys under it.")
    fields[last] = _parse(value, f"--set {key}")


def _explain(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    message = {
        "missing": "this key is required; add it",
        "extra_forbidden": "there is no such key; check its spelling against docs/items.md",
    }.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{where}: {message}" if where else message
