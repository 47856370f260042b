"""An item file's keys, which are those of its three parts side by side."""

from typing import Self

from pydantic import model_validator

from suremark.items.policy import Policy
from suremark.items.recipe import Recipe
from suremark.items.rubric import Rubric
from suremark.kinds import KINDS


class Item(Policy, Recipe, Rubric):  # the last base's keys are read first, and the default backbone needs the kind
    @model_validator(mode="after")
    def _consistent(self) -> Self:
        own = self.response_kind
        for kind in KINDS.values():
            for key in kind.own_keys:
                if key not in own.own_keys and getattr(self, key):
                    raise ValueError(f"{key} is only for items of kind {kind.name}; remove it")
        if not own.takes_remedies and self.augmentation not in ("auto", "none"):
            raise ValueError(f"augmentation: {self.augmentation} is only for text; drawings are varied in training")
        self.check_progression(self)
        return self
