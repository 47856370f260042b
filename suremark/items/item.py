"""An item file's keys, which are those of its three parts side by side."""

from typing import Self

from pydantic import model_validator

from suremark.items.policy import Policy
from suremark.items.recipe import Recipe, hyperparameters_for
from suremark.items.rubric import Rubric
from suremark.models.hyperparameters import Hyperparameters


class Item(Policy, Recipe, Rubric):  # the last base's keys are read first, and the default backbone needs the kind
    @property
    def hyperparameters(self) -> Hyperparameters:
        return hyperparameters_for(self.kind, self.backbone, self.training)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.check_against(self)
        if not self.response_kind.takes_remedies and self.augmentation not in ("auto", "none"):
            raise ValueError(f"augmentation: {self.augmentation} is only for text; drawings are varied in training")
        return self
