"""What callers send and get back, in process and over gRPC alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["drawing", "text"]
KINDS: tuple[str, ...] = ("drawing", "text")
DECISIONS = ("scored", "deferred", "unscorable", "error")
_BEFORE_TRAITS = ("id", "item", "version", "sha256", "decision", "reason", "alert")
_AFTER_TRAITS = ("confidence", "views", "runtime", "progression", "read_behind", "detail")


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
        if self.text is not None:  # half an emoji, as browsers leave when they cut a string, has no UTF-8 form
            object.__setattr__(self, "text", self.text.encode(errors="replace").decode())


@dataclass
class TraitResult:
    level: str | None  # None unless the response was scored
    suggested: str
    probabilities: dict[str, float]


@dataclass
class Result:
    id: str
    item: str
    version: int | None = None
    sha256: str = ""
    decision: str = "error"
    reason: str = ""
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


def score_columns(levels: Mapping[str, Sequence[str]]) -> list[str]:
    per_trait = [
        column
        for name in levels
        for column in (name, f"{name}_suggested", *(f"{name}_p_{level}" for level in levels[name]))
    ]
    return [*_BEFORE_TRAITS, *per_trait, *_AFTER_TRAITS]
