"""How a model's predictions are used. None of this touches the model's weights."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from suremark.items.rubric import Rubric
from suremark.items.settings import Names, Settings, Share
from suremark.kinds import KINDS

# The exact agreement that NAEP asks of its human raters, by the item's number of levels. From six on it is the last.
NAEP_EXACT = {2: 0.85, 3: 0.80, 4: 0.75, 5: 0.75, 6: 0.60}
# RSMTool's limits for an engine that scores every response.
ENGINE_STANDARDS = {"qwk": 0.70, "qwk_drop": 0.10, "smd": 0.15, "dsm": 0.10}
MINIMUMS = {"qwk", "scored_exact", "automation", "beyond_chance", "min_cases", "min_rare"}  # lower is looser for these


class Deferral(Settings):
    auto: bool | None = None  # the least deferral at which every gate holds
    budget: Annotated[float, Field(ge=0, lt=1)] | None = None
    max_disagreement: Annotated[float, Field(gt=0, lt=1)] | None = None
    threshold: Share | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() != "auto":
            raise ValueError("write auto, or one of budget, max_disagreement and threshold, as in {budget: 0.25}")
        return {"auto": True} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1 or self.auto is False:
            raise ValueError("give exactly one of auto, budget, max_disagreement and threshold")
        return self


class Gates(Settings):
    """The limits for going live. docs/validation.md explains each."""

    model_config = ConfigDict(allow_inf_nan=False)

    final_qwk_drop: float = 0.05
    final_exact_drop: float = 0.05
    level_recall_drop: float = 0.10
    scored_exact: Share | None = None  # by default, NAEP's figure for the trait's number of levels
    level_error: float = 0.25
    final_smd: float = 0.12
    final_dsm: float = 0.10
    automation: Share = 0.20
    beyond_chance: float = 0.05
    gamed: Share = 0.03

    qwk: float | None = None
    qwk_drop: float | None = None
    smd: float | None = None
    dsm: float | None = None

    min_cases: int = Field(default=50, ge=2)
    min_rare: int = Field(default=10, ge=1)  # outside the commonest level: a kappa on a handful can pass by luck
    min_level: int = Field(default=10, ge=1)
    min_subgroup: int = Field(default=20, ge=2)

    @model_serializer(mode="wrap")
    def _only_changes(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Defaults are not stored, so that a new gate does not close new versions to older readers."""
        return {key: value for key, value in serialize(self).items() if value != Gates.model_fields[key].default}

    def least_scored_exact(self, levels: int) -> float:
        return NAEP_EXACT[min(levels, max(NAEP_EXACT))] if self.scored_exact is None else self.scored_exact

    def looser(self, rubric: Rubric) -> list[str]:
        """The limits that are easier to meet than the standard ones, in words."""
        standards = vars(Gates()) | ENGINE_STANDARDS
        standards["scored_exact"] = Gates().least_scored_exact(min(map(len, rubric.levels.values())))
        return [
            f"{key} is {limit:g}, where the standard is {standards[key]:g}"
            for key, limit in self.model_dump().items()
            if (limit < standards[key] if key in MINIMUMS else limit > standards[key])
        ]


class Rule(Settings):
    level: str
    when: dict[str, Names] = {}


class Policy(Settings):
    deferral: Deferral = Deferral(auto=True)
    gates: Gates = Gates()
    alerts: Names = []
    read_behind: Share = 0.02
    progression: list[Rule] = []

    def check_against(self, rubric: Rubric) -> None:
        """Raise ValueError where these settings do not suit the item."""
        own = rubric.response_kind
        for kind in KINDS.values():
            for key in kind.own_keys:
                if key not in own.own_keys and vars(self).get(key):
                    raise ValueError(f"{key} is only for items of kind {kind.name}; remove it")
        for rule in self.progression:
            for name, levels in rule.when.items():
                if not set(levels) <= set(rubric.levels.get(name, ())):
                    raise ValueError(f"the progression rule for {rule.level!r} names an unknown trait or level: {name}")

    def changes_from(self, other: "Policy") -> list[str]:
        """In words, each key that differs."""
        old, new = (policy.model_dump(exclude_none=True) for policy in (other, self))
        return [f"{key} from {json.dumps(old[key])} to {json.dumps(new[key])}" for key in new if old[key] != new[key]]

    def progression_level(self, given: Mapping[str, str]) -> str | None:
        """The level of the first rule whose conditions all hold."""
        matches = (rule for rule in self.progression if all(given[name] in ok for name, ok in rule.when.items()))
        return next((rule.level for rule in matches), None)
