import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suremark.scoring.confidence import (
    Aggregation,
    aggregate,
    choose_level,
    replay_views,
    selection_scores,
    settled,
    softmax,
    trusted_mean,
)

VIEWS = np.array([[[0.7, 0.2, 0.1], [0.4, 0.35, 0.25], [0.05, 0.9, 0.05], [0.8, 0.1, 0.1]]])


def test_selection_scores_match_values_worked_on_paper():
    # -(ln .2 + ln .1) / 2, -(ln .35 + ln .25) / 2, -ln .05, -ln .1
    assert selection_scores(VIEWS)[0] == pytest.approx([1.956012, 1.218058, 2.995732, 2.302585], abs=1e-6)


@pytest.mark.parametrize(
    ("eta", "mean", "level"),
    [
        (1, [0.4875, 0.3875, 0.125], 0),
        (0.75, [1.55 / 3, 1.2 / 3, 0.25 / 3], 0),
        (0.51, [1.55 / 3, 1.2 / 3, 0.25 / 3], 0),
        (0.5, [0.425, 0.5, 0.075], 1),
    ],
)
def test_the_top_eta_views_give_the_level_and_the_confidence(eta, mean, level):
    verdict = aggregate(VIEWS, Aggregation((3,), ((),), views=4, eta=eta))
    assert verdict.probabilities[0] == pytest.approx(mean)
    assert (verdict.levels[0, 0], verdict.confidence[0]) == (level, pytest.approx(mean[level]))


def test_float_error_does_not_add_a_view():
    top = np.linspace(0.99, 0.5, 50)
    assert trusted_mean(np.stack([top, 1 - top], axis=1)[None], 0.14)[0, 0] == pytest.approx(top[:7].mean())


def test_a_response_is_as_confident_as_its_least_confident_trait():
    verdict = aggregate(np.array([[[0.9, 0.1, 0.2, 0.2, 0.6]]]), Aggregation((2, 3), ((), ())))
    assert (verdict.levels.tolist(), verdict.confidence.tolist()) == ([[0, 2]], [0.6])


def test_a_lowered_cut_defers_doubtful_negatives_and_scores_clear_positives():
    positive = np.array([0.01, 0.19, 0.21, 0.6])
    level, confidence = choose_level(np.stack([1 - positive, positive], axis=1), [0.2])
    assert level.tolist() == [0, 0, 1, 1]
    assert confidence[3] == pytest.approx(0.6 * 0.8 / (0.6 * 0.8 + 0.4 * 0.2))
    assert (confidence >= 0.75).tolist() == [True, False, False, True]


def test_with_cut_points_confidence_is_in_the_level_given():
    level, confidence = choose_level(np.array([[0.5, 0.1, 0.4]]), [0.5, 1.5])
    assert (level[0], confidence[0]) == (1, 0.1)


def test_a_far_level_costs_more_confidence_than_a_near_one():
    near, far = [0.9, 0.1, 0], [0.9, 0, 0.1]
    level, confidence = choose_level(np.array([near, far]), [0.5, 1.5], by_distance=True)
    assert level.tolist() == [0, 0] and confidence == pytest.approx([0.9, 0.9 / (0.9 + 4 * 0.1)])
    assert choose_level(np.array([far]), [], by_distance=True)[1] == 0.9  # these levels have no order


@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_confidence_never_jumps_where_the_level_changes(seed, size, by_distance):
    rng = np.random.default_rng(seed)
    start, end = rng.dirichlet(np.ones(size) / 2, 2)
    cuts = np.arange(size - 1) + rng.uniform(0.1, 0.9, size - 1)
    _, confidence = choose_level(np.linspace(start, end, 5000), cuts, 0.1, by_distance)
    assert np.abs(np.diff(confidence)).max() < 0.01


def test_early_stopping_waits_near_a_cut_and_not_near_a_tie_that_the_cut_makes_harmless():
    aggregation = Aggregation((2,), ((0.2,),), views=20, threshold=0.1, early_stopping=True)
    at_cut, tied = ([[1 - p, p]] * 3 for p in (0.21, 0.5))
    assert settled(np.array([at_cut, tied]), aggregation).tolist() == [False, True]


def test_clear_responses_stop_early_and_close_ones_do_not():
    method = Aggregation((2,), ((),), views=20, eta=0.75, threshold=0.7, early_stopping=True)
    clear, at_threshold, tied = ([[p, 1 - p]] * 3 for p in (0.99, 0.71, 0.505))
    assert settled(np.array([clear, at_threshold, tied]), method).tolist() == [True, False, False]


@given(st.integers(0, 10**6), st.integers(1, 25), st.floats(0.05, 1))
def test_replay_gives_what_the_views_seen_give(seed, count, eta):
    rng = np.random.default_rng(seed)
    views = softmax(rng.normal(size=(6, 1, 5)) * 2 + rng.normal(size=(6, count, 5)) * 0.4, (2, 3))
    method = Aggregation((2, 3), ((), ()), count, eta, 0.6, early_stopping=True)
    verdicts, used = replay_views(views, method)
    for row, seen in enumerate(used):
        assert seen == next(n for n in method.rounds if settled(views[[row], :n], method)[0])
        shuffled = views[[row]][:, rng.permutation(seen)]
        assert aggregate(shuffled, method).confidence[0] == pytest.approx(verdicts.confidence[row])
        assert math.isclose(verdicts.probabilities[row].sum(), 2)
