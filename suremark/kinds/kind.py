"""What every kind of response must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from suremark.errors import ResponseError
from suremark.inputs import ModelInput
from suremark.models.hyperparameters import Hyperparameters
from suremark.results import Reason, Response

if TYPE_CHECKING:
    from suremark.models.backbone import Backbone


@dataclass(frozen=True)
class Screened:
    """One response, cleaned and screened."""

    input: ModelInput | None = None  # None where the model cannot run
    reason: Reason = Reason.NONE  # why the response cannot be scored, whatever the model says
    detail: str = ""  # for an error, its cause in words
    text: str = ""  # the response's words, for the safety screen to read even where the model cannot run

    @classmethod
    def failure(cls, error: ResponseError) -> "Screened":
        return cls(None, error.reason, error.detail)


@dataclass(frozen=True)
class Setting:
    """What an item's screens know about it."""

    prompt: str | None = None
    starter: bytes | None = None  # the image that students draw on
    languages: Sequence[str] | None = None  # that its model has learned, where those are known


class Screen(ABC):
    """Cleans and screens the responses to one item."""

    @abstractmethod
    def check(self, responses: Sequence[Response]) -> list[Screened]:
        """Find the unreadable and the blank responses. This needs no model, and makes no inputs."""

    @abstractmethod
    def prepare(self, responses: Sequence[Response], backbone: "Backbone") -> list[Screened]:
        """Apply every screen, and make the backbone's input for each response that it can take."""


@dataclass(frozen=True)
class Costs:
    """How many responses go together at each stage, and what one of them costs there."""

    express: int  # a message with no more responses than this takes the router's express lane,
    express_bytes: int  # unless they are larger than this in all
    chunk: int  # the router sends a scorer this many at once: enough to fill it, few enough for callers to take turns
    chunk_bytes: int
    by_size: bool  # whether a chunk is scored faster when its responses are of like size
    block: int  # a Ray job hands an actor this many at once
    memory: Callable[[Response], int]  # the bytes that a response counts for in a batch that is held in memory
    tokens: Callable[[ModelInput], int]  # the tokens that the backbone reads for an input, over all of its views


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # as in the item file
    title: str  # as in a report
    columns: tuple[str, ...]  # the columns of a table, and the fields of a Response, that hold the student's work
    own_keys: tuple[str, ...]  # the keys of the item file that only this kind takes
    screen: Callable[[Setting], Screen]
    costs: Costs
    specimen: Callable[[], Response]  # one that reaches the model, for a replica to try itself on

    family: str  # of the backbones that can read it; see suremark.models.families
    default_backbone: str
    frozen: Hyperparameters  # for a backbone that is left as it is,
    lora: Hyperparameters  # and for one that is adapted
    has_words: bool  # whether the safety screen reads a response, and the model learns to notice tricks with words
    has_views: bool  # whether confidence comes from several perturbed views of a response
    takes_remedies: bool  # whether `augmentation` applies; otherwise rare levels are always weighted


def lacking(response: Response, expected: str) -> ResponseError:
    """The error for a response that does not hold what its item scores."""
    reason = Reason.NO_CONTENT if response.image is None and response.text is None else Reason.WRONG_KIND
    return ResponseError(reason, f"this item scores {expected}, and the response has none")
