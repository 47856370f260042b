"""The one rule that says whether a response is scored. Serving and validation both call it."""

from typing import NamedTuple

from suremark.results import Decision, Reason


class Screens(NamedTuple):
    """What is known about a response, apart from the model's confidence."""

    alert: bool = False  # a person must read it, for the student's safety
    reason: Reason = Reason.NONE  # what its kind's screens, or an error, hold against it
    familiar: bool = True
    nonsense: bool = False


def decide(screens: Screens, confidence: float | None, threshold: float | None) -> tuple[Decision, Reason]:
    """`confidence` is None where the model did not run. A policy whose `threshold` is None defers everything."""
    if screens.reason.decision is Decision.ERROR:  # the caller must learn the cause; the result still has its alert
        reason = screens.reason
    elif screens.alert:
        reason = Reason.ALERT
    elif screens.reason:
        reason = screens.reason
    elif screens.nonsense:
        reason = Reason.NONSENSE
    elif not screens.familiar:
        reason = Reason.UNFAMILIAR
    elif confidence is not None and threshold is not None and confidence >= threshold:
        reason = Reason.NONE
    else:
        reason = Reason.LOW_CONFIDENCE
    return reason.decision, reason
