"""How an item's model is made. A change to any of this means training again."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from suremark.items.settings import ONE_OR_MANY, Settings
from suremark.kinds import KINDS
from suremark.models.hyperparameters import Hyperparameters


class Table(Settings):
    path: str
    representative: bool | None = None  # by default, only an item's first table is
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class Training(Settings):
    """Overrides of the settings of LoRA."""

    epochs: int | None = Field(default=None, ge=0)
    learning_rate: float | None = Field(default=None, gt=0)
    batch_size: int | None = Field(default=None, ge=1)
    rank: int | None = Field(default=None, ge=1)


class Llm(Settings):
    url: str = Field(pattern=r"^https?://[^@?]+$")  # no credentials: the recipe is copied into the store
    model: str
    timeout: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0)
    reasoning: bool = False  # such a model refuses a temperature, and thinks past any limit that suits the answers


PAPERS_VIEWS, FROZEN_VIEWS = 20, 8


def hyperparameters_for(kind: str, backbone: str, training: Training) -> Hyperparameters:
    """The default backbones are too large to adapt on a CPU, so they stay frozen unless `training` asks for LoRA."""
    own, given = KINDS[kind], training.model_dump(exclude_none=True)
    is_default = PurePath(backbone.partition("@")[0]).name == PurePath(own.default_backbone).name
    return own.frozen if training.epochs == 0 or (is_default and not given) else replace(own.lora, **given)


def _default_views(fields: dict[str, Any]) -> int:
    settings = hyperparameters_for(fields["kind"], fields["backbone"], fields["training"])
    return PAPERS_VIEWS if settings.epochs else FROZEN_VIEWS


class Recipe(Settings):
    data: Annotated[list[Table], ONE_OR_MANY] = Field(min_length=1)
    backbone: str = Field(default_factory=lambda fields: KINDS[fields["kind"]].default_backbone)
    folds: int | None = Field(default=None, ge=0, le=20)
    seed: int = Field(default=0, ge=0, lt=2**32)
    training: Training = Training()

    views: int = Field(default_factory=_default_views, ge=1, le=200)
    eta: float = Field(default=0.75, gt=0, le=1)
    early_stopping: bool = True
    skip_blank: bool = True
    starter: str | None = None

    augmentation: Literal["auto", "none", "weighting", "smote", "ease", "alp", "substitute", "llm"] = "auto"
    synthetic: str | None = None
    llm: Llm | None = None
