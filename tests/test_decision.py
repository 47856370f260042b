from itertools import product

import pytest

from suremark import Decision, Reason
from suremark.api import wire
from suremark.scoring.decision import Screens, decide
from suremark.v1 import scoring_pb2 as pb

# What a screen or an error can hold against a response, with the decision that docs/scoring.md gives for it.
ERRORS = [
    *("unreadable", "missing_file", "too_large", "no_content", "wrong_kind", "unknown_item", "not_live"),
    *("model_unavailable", "forbidden", "unavailable", "internal", "crashed"),
]
DEFERRED = ["nearly_blank", "too_long", "unfamiliar", "nonsense", "copied_prompt", "other_language"]
SCREENED = {"blank": "unscorable", "refusal": "unscorable"} | dict.fromkeys(DEFERRED, "deferred")
CONFIDENCES, THRESHOLDS = [None, float("nan"), 0.0, 0.79, 0.8, 1.0], [None, 0.0, 0.8, 1.0]
CONFIDENT = {(0.0, 0.0), (0.79, 0.0), (0.8, 0.0), (1.0, 0.0), (0.8, 0.8), (1.0, 0.8), (1.0, 1.0)}


def test_every_combination_of_screens_confidence_and_policy():
    assert {*ERRORS, *SCREENED, "", "alert", "low_confidence"} == set(Reason)
    cases = product([False, True], ["", *SCREENED, *ERRORS], [True, False], [False, True], CONFIDENCES, THRESHOLDS)
    for alert, reason, familiar, nonsense, confidence, threshold in cases:
        in_order_of_rank = [
            (reason in ERRORS, ("error", reason)),
            (alert, ("deferred", "alert")),
            (reason in SCREENED, (SCREENED.get(reason), reason)),
            (nonsense, ("deferred", "nonsense")),
            (not familiar, ("deferred", "unfamiliar")),
            ((confidence, threshold) not in CONFIDENT, ("deferred", "low_confidence")),
            (True, ("scored", "")),
        ]
        expected = next(outcome for applies, outcome in in_order_of_rank if applies)
        assert decide(Screens(alert, Reason(reason), familiar, nonsense), confidence, threshold) == expected


@pytest.mark.parametrize("reason", ["too_long", "from_a_newer_service"])
def test_a_client_passes_on_any_reason_as_a_string(reason):
    result = wire.decode_result(pb.Result(id="1", item="a", decision="deferred", reason=reason))
    assert (result.decision, result.reason, f"{result.reason}") == (Decision.DEFERRED, reason, reason)
    assert [type(result.row()[name]) for name in ("decision", "reason")] == [str, str]
