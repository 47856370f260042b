"""`deferral: auto`, the gates and the comparison of versions, on simulated raters whose true agreement is known."""

from dataclasses import replace

import numpy as np
import pytest

from simulation import World, auto_trials, judged, outcome, random_labels_pass, swept
from suremark.items import Gates
from suremark.store.manifest import Outcome
from suremark_training.validation.bootstrap import Bootstrap, interval
from suremark_training.validation.judgement import judge

ELEVEN_TRAITS = World((0.7, 0.3), engine_noise=0.2, traits=11)


@pytest.mark.parametrize("rows", [300, 2000])
def test_autos_threshold_truly_meets_both_agreement_limits_in_85_percent_of_runs(rows):
    true, measured, reported = auto_trials(World(), rows, runs=50)
    assert len(true) >= 45
    assert (true <= 0.05).all(1).mean() >= 0.85
    assert (reported >= measured).all() and reported[:, 1].mean() > measured[:, 1].mean()


@pytest.mark.parametrize("second_rater", [True, False])
@pytest.mark.parametrize("shares", [(0.3, 0.4, 0.3), (0.95, 0.05)])
def test_a_model_of_random_labels_never_goes_live(shares, second_rater):
    world = World(shares, rater_noise=1, second_rater=second_rater)  # raters whom it is easy to be as good as
    assert not any(random_labels_pass(world, rows, seed) for rows in (300, 1000) for seed in range(8))


@pytest.mark.parametrize("seed", range(3))
def test_auto_takes_the_least_budget_that_passes_and_names_it_when_another_fails(seed):
    sweep = swept(World().held_out(800, seed))
    chosen = sweep.choices[0]
    verdicts = [judge(sweep, k, 0.02) for k in (0, chosen - 1, chosen, 95)]
    assert [figures["passed"] for figures in verdicts] == [False, False, True, False]
    assert not sweep.passes[0, :chosen].any()
    assert f"deferral.budget={chosen / 100:g}" in verdicts[0]["advice"]
    assert "the share that the engine scores is 0.050" in verdicts[3]["blockers"][0]


def test_the_headline_gives_the_work_and_the_quality_after_allowing_for_the_choice():
    figures = judged(World().held_out(400, 0))
    trait, scored = figures["traits"]["t0"], round(100 * figures["scored"] / 400)
    assert trait["expected"]["final_exact"] < trait["final"]["exact"]
    assert figures["headline"] == (
        f"The engine scores {scored}%. Raters score {100 - scored}%, and 2% twice. Final scores agree with a rater at "
        f"QWK {trait['expected']['final_agreement']:.2f}, against {trait['human_human']['qwk']:.2f} for a second human."
    )


def test_when_nothing_passes_it_says_whether_labels_or_raters_would_help():
    assert "More labels would help: the labels count as 40" in judged(World().held_out(40, 0))["advice"]
    weak = judged(World(rater_noise=0.02, engine_noise=2).held_out(1000, 0))
    assert "binds: the fall in final" in weak["advice"] and "better ones would not help" in weak["advice"]
    assert weak["automation"] >= 0.2

    held_out = World(engine_noise=0.1).held_out(1000, 0)
    lenient = held_out.labels.copy()
    lenient[:, :, 1] = np.minimum(lenient[:, :, 1] + 1, 3)
    sweep = swept(replace(held_out, labels=lenient, familiar=np.arange(1000) % 2 == 0))
    figures = judge(sweep, sweep.choices[0], 0)
    assert "SMD" in figures["blockers"][0] and "Better raters would help" in figures["advice"]


def test_advice_gives_one_verdict_on_a_traits_raters_however_many_gates_bind():
    held_out = World(rater_noise=0.02, engine_noise=2).held_out(1000, 0)
    lenient = held_out.labels.copy()
    lenient[::3, :, 1] = np.minimum(lenient[::3, :, 1] + 1, 3)
    sweep = swept(replace(held_out, labels=lenient))
    figures = judge(sweep, 0, 0)
    assert "the fall in final QWK" in figures["advice"] and "SMD of final scores" in figures["advice"]
    assert figures["advice"].count("Better raters would help") == 1 and "would not help" not in figures["advice"]


def test_an_engine_that_gives_only_zeros_may_pass_but_is_named_for_it():
    sweep = swept(World((0.95, 0.05), engine_noise=0.4, second_rater=False).held_out(2000, 0))
    figures = judge(sweep, 70, 0.02)
    assert figures["passed"] and figures["traits"]["t0"]["accepted"]["exact"] > 0.99
    assert figures["warnings"] == ["t0: the engine gives only level 0, so any other score is a rater's"]
    assert "of level 1's responses that the engine scores wrongly" in judge(sweep, 0, 0.02)["blockers"][0]


def test_looser_limits_are_named_in_the_verdict_and_stricter_ones_are_not():
    def verdict(**limits):
        sweep = swept(World().held_out(500, 0), Gates(**limits))
        return judge(sweep, sweep.choices[0], 0)["verdict"]

    assert "looser than the standards: final_exact_drop is 0.2, where the standard is 0.05" in verdict(
        final_exact_drop=0.2
    )
    assert "qwk is 0.1, where the standard is 0.7" in verdict(qwk=0.1)
    assert verdict(qwk=0.75, automation=0.25).endswith("are passed.")


def test_intervals_resample_students_so_copies_of_a_response_add_no_certainty():
    right = np.random.default_rng(0).random(1500) < 0.8

    def width(students, copies):
        low, high = interval(Bootstrap(students).share([np.repeat(right, copies)], np.ones(1500 * copies))[:, 0])
        return high - low

    expected = 2 * 1.96 * (0.8 * 0.2 / 1500) ** 0.5
    assert width(np.repeat(np.arange(1500), 4), 4) == pytest.approx(expected, rel=0.15)
    assert width(np.arange(1500), 1) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("world", "budget", "runs"),
    [
        (World(), 0.25, 100),
        (ELEVEN_TRAITS, 0.25, 60),
        (replace(ELEVEN_TRAITS, second_rater=False), 0.25, 60),
        (World(), None, 20),
    ],
    ids=["1 trait", "11 traits", "11 traits and one rater", "auto"],
)
def test_of_two_equally_good_models_one_is_called_worse_under_a_tenth_of_the_time(world, budget, runs):
    assert np.mean([outcome(world, world, 200, seed, budget) is Outcome.WORSE for seed in range(runs)]) < 0.1


def test_with_enough_rows_promotion_tells_better_equal_and_worse_apart_and_with_few_it_does_not():
    good, poor = World(), World(engine_noise=0.8)
    for budget in (0.25, None):
        assert outcome(good, poor, 2000, 0, budget) is Outcome.WORSE
        assert outcome(poor, good, 2000, 0, budget) is Outcome.NO_WORSE
    assert outcome(good, good, 2000, 0, 0.25) is Outcome.NO_WORSE
    assert outcome(poor, good, 30, 0, 0.25) is Outcome.UNSETTLED
