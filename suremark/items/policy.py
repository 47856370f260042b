"""How a model's predictions are used. None of this touches the model's weights."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from suremark.items.rubric import Rubric
from suremark.items.settings import Names, Settings, Share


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


class Rule(Settings):
    level: str
    when: dict[str, Names] = {}


class Policy(Settings):
    deferral: Deferral = Deferral(budget=0.25)
    gates: Gates = Gates()
    alerts: Names = []
    read_behind: Share = 0.02
    progression: list[Rule] = []

    def check_progression(self, rubric: Rubric) -> None:
        for rule in self.progression:
            for name, levels in rule.when.items():
                if not set(levels) <= set(rubric.levels.get(name, ())):
                    raise ValueError(f"the progression rule for {rule.level!r} names an unknown trait or level: {name}")

    def progression_level(self, given: Mapping[str, str]) -> str | None:
        """The level of the first rule whose conditions all hold."""
        matches = (rule for rule in self.progression if all(given[name] in ok for name, ok in rule.when.items()))
        return next((rule.level for rule in matches), None)
