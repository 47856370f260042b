"""What callers send and get back, in process and over gRPC alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

_BEFORE_TRAITS = ("id", "item", "version", "sha256", "decision", "reason", "alert")
_AFTER_TRAITS = ("confidence", "views", "runtime", "progression", "read_behind", "detail")


class Decision(StrEnum):
    SCORED = "scored"
    DEFERRED = "deferred"  # a rater must score it
    UNSCORABLE = "unscorable"
    ERROR = "error"


class Reason(StrEnum):
    """Why a response was not scored. Each reason belongs to one decision."""

    decision: Decision

    def __new__(cls, value: str, decision: Decision = Decision.ERROR) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.decision = value, decision
        return member

    NONE = "", Decision.SCORED

    LOW_CONFIDENCE = "low_confidence", Decision.DEFERRED
    UNFAMILIAR = "unfamiliar", Decision.DEFERRED
    NEARLY_BLANK = "nearly_blank", Decision.DEFERRED
    TOO_LONG = "too_long", Decision.DEFERRED
    NONSENSE = "nonsense", Decision.DEFERRED
    COPIED_PROMPT = "copied_prompt", Decision.DEFERRED
    OTHER_LANGUAGE = "other_language", Decision.DEFERRED
    ALERT = "alert", Decision.DEFERRED

    BLANK = "blank", Decision.UNSCORABLE
    REFUSAL = "refusal", Decision.UNSCORABLE

    UNREADABLE = "unreadable", Decision.ERROR
    MISSING_FILE = "missing_file", Decision.ERROR
    TOO_LARGE = "too_large", Decision.ERROR
    NO_CONTENT = "no_content", Decision.ERROR
    WRONG_KIND = "wrong_kind", Decision.ERROR
    UNKNOWN_ITEM = "unknown_item", Decision.ERROR
    NOT_LIVE = "not_live", Decision.ERROR
    MODEL_UNAVAILABLE = "model_unavailable", Decision.ERROR
    FORBIDDEN = "forbidden", Decision.ERROR
    UNAVAILABLE = "unavailable", Decision.ERROR
    INTERNAL = "internal", Decision.ERROR
    CRASHED = "crashed", Decision.ERROR

    @classmethod
    def _missing_(cls, value: object) -> Self:
        """A newer service may give a reason that this release does not list. A client passes it on as it is."""
        member = str.__new__(cls, value)
        member._name_, member._value_, member.decision = str(value).upper(), str(value), Decision.ERROR
        return member


@dataclass(frozen=True)
class Response:
    """One student's answer to one item: an image file's bytes, or a text."""

    id: str
    item: str
    image: bytes | None = field(default=None, repr=False)
    text: str | None = field(default=None, repr=False)
    version: int | None = None

    def __post_init__(self) -> None:
        if self.image is not None and self.text is not None:
            raise ValueError("a Response has an image or a text, not both")
        if not isinstance(self.image, bytes | None) or not isinstance(self.text, str | None):
            raise TypeError("a Response's image is the file's bytes, and its text is a str")
        for name in ("id", "item", "text"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, encodable(value))


@dataclass(frozen=True)
class TraitResult:
    level: str | None  # None unless the response was scored
    suggested: str
    probabilities: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    item: str
    version: int | None = None
    sha256: str = ""
    decision: Decision
    reason: Reason
    detail: str = ""
    alert: bool = False
    traits: dict[str, TraitResult] = field(default_factory=dict)
    confidence: float | None = None
    views: int = 0
    runtime: str = ""
    progression: str | None = None
    read_behind: bool = False

    def row(self) -> dict[str, Any]:
        """This result by the columns of the scores file."""
        row = {name: None if (value := getattr(self, name)) == "" else value for name in _BEFORE_TRAITS + _AFTER_TRAITS}
        row |= {"decision": self.decision.value, "reason": self.reason.value or None}
        for name, trait in self.traits.items():
            row |= {name: trait.level, f"{name}_suggested": trait.suggested}
            row |= {f"{name}_p_{level}": p for level, p in trait.probabilities.items()}
        return row


@dataclass(frozen=True)
class ItemInfo:
    """What a caller needs to know about an item to score it."""

    id: str
    kind: str
    version: int
    levels: dict[str, list[str]]
    columns: dict[str, str]  # what the item's tables call `id`, and `image` or `text`
    read_behind: float  # the share of responses that is marked for raters to score as well
    fingerprint: str  # tells this version from any other, in whichever store


def encodable(text: str) -> str:
    """Half an emoji, as browsers leave when they cut a string, has no UTF-8 form. It becomes a question mark."""
    return text.encode(errors="replace").decode()


def score_columns(levels: Mapping[str, Sequence[str]]) -> list[str]:
    per_trait = [
        column
        for name in levels
        for column in (name, f"{name}_suggested", *(f"{name}_p_{level}" for level in levels[name]))
    ]
    return [*_BEFORE_TRAITS, *per_trait, *_AFTER_TRAITS]


def is_scores_header(columns: Sequence[str]) -> bool:
    """Whether these are the columns of some item's scores file and no others, such as a rater's that was added."""
    traits = [name for name in columns if f"{name}_suggested" in columns]
    levels = {name: [c.removeprefix(f"{name}_p_") for c in columns if c.startswith(f"{name}_p_")] for name in traits}
    return set(columns) == set(score_columns(levels))
