"""How an item's model is made. A change to any of this means training again."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from suremark.items.settings import ONE_OR_MANY, Settings
from suremark.kinds import KINDS


class Table(Settings):
    path: str
    representative: bool | None = None  # by default, only an item's first table is
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class Training(Settings):
    """Overrides of the hyperparameters of the item's kind."""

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


class Recipe(Settings):
    data: Annotated[list[Table], ONE_OR_MANY] = Field(min_length=1)
    backbone: str = Field(default_factory=lambda fields: KINDS[fields["kind"]].default_backbone)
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
