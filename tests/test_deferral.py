import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from suremark.scoring.confidence import choose_level, trusted_mean
from suremark_training.deferral.certified import certify
from suremark_training.deferral.threshold import budget_threshold
from suremark_training.fitting.calibration import calibrate, choose, choose_cuts
from suremark_training.fitting.loss import Scale


def tally(confidence, wrong):
    def count(threshold):
        kept = confidence >= threshold
        return np.full(wrong.shape[1], kept.sum()), wrong[kept].sum(0)

    return count


def test_a_budget_defers_its_share_beyond_what_is_deferred_anyway():
    confidence, eligible = np.linspace(0.4, 1, 200), np.arange(200) % 10 > 0
    assert (confidence[eligible] < budget_threshold(confidence, eligible, 0.25)).sum() == 50
    assert budget_threshold(confidence, eligible, 0) == 0


@pytest.mark.parametrize(
    ("at_one", "slope", "least_certified"),
    [(0, 0.7, 0.5), (0.08, 0.1, 0.02), (0.101, 0, 0)],
    ids=["confidence helps", "it hardly helps", "every threshold just breaks the bound"],
)
def test_a_certified_bound_breaks_in_at_most_5_percent_of_1000_calibration_sets(at_one, slope, least_certified):
    """Confidence is uniform on (0.5, 1) and errors rise linearly as it falls, so the true risk is known."""
    rng, broken, certified = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        confidence = rng.uniform(0.5, 1, 400)
        wrong = rng.random(400) < at_one + slope * (1 - confidence)
        if (threshold := certify(tally(confidence, wrong[:, None]), 0.1).threshold) is not None:
            certified += 1
            broken += at_one + slope * (1 - max(threshold, 0.5)) / 2 > 0.1
    assert broken <= binom.ppf(0.99, 1000, 0.05)
    assert certified >= 1000 * least_certified


@pytest.mark.parametrize(("target", "needed"), [(0.1, 29), (0.05, 59), (0.02, 149)])
def test_without_errors_the_known_numbers_of_cases_certify(target, needed):
    def certificate(count):
        return certify(tally(np.full(count, 0.9), np.zeros((count, 1))), target)

    assert certificate(needed).threshold == 0
    assert certificate(needed - 1).threshold is None
    assert 1 < certificate(needed - 1).growth < 2


def test_every_trait_must_meet_the_bound():
    wrong = np.stack([np.zeros(500), np.arange(500) % 4 == 0], axis=1)
    certificate = certify(tally(np.full(500, 0.9), wrong), 0.1)
    assert (certificate.threshold, certificate.growth) == (None, None)


def sample(seed, prior, rows=4000):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(rows, len(prior))) * 1.5 + prior
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(1)


def test_calibration_undoes_overconfidence_and_class_weighting():
    logits, labels = sample(0, [0, -2])
    gain, shift = calibrate(3 * (logits + np.array([0, 2]))[:, None], labels, eta=1)
    assert (gain, shift[1] - shift[0]) == pytest.approx((1 / 3, -2), abs=0.12)


def test_views_are_calibrated_as_they_are_served():
    """A mean of noisy views is less sure than any one of them, so a temperature for one view would overcorrect."""
    logits, labels = sample(3, [0, 0, 0])
    views = logits[:, None] + 2 * np.random.default_rng(0).normal(size=(len(logits), 8, 3))

    def overconfidence(gain, shift):
        p = trusted_mean(softmax(views * gain + shift, axis=2), 0.75)
        return p.max(1).mean() - (p.argmax(1) == labels).mean()

    served, one_view = (overconfidence(*calibrate(some, labels, 0.75)) for some in (views, views[:, :1]))
    assert one_view < -0.08 and abs(served) < abs(one_view) / 3


def test_a_rare_level_gets_a_lower_cut_and_is_still_scored():
    logits, labels = sample(1, [0, -4.5])
    p = softmax(logits, axis=1)
    (cut,) = choose_cuts(p, labels)
    level, confidence = choose_level(p, [cut])
    scored = confidence >= np.quantile(confidence, 0.1)
    doubtful = (level == 0) & (p[:, 1] > 0.8 * cut)
    assert cut < 0.45 and doubtful.any() and not scored[doubtful].any()
    assert scored[level == 1].mean() > 0.2


def test_the_checkpoint_that_best_predicts_the_labels_is_chosen():
    logits, labels = sample(2, [0, 0, 0], rows=300)
    checkpoints = np.stack([logits[::-1], logits, -logits])[:, :, None]
    assert choose(checkpoints, labels[:, None].astype(float), [Scale(3, True)], eta=1).checkpoint == 1


def test_there_are_no_cuts_where_the_expected_level_hardly_varies():
    labels = np.arange(30) % 3
    unsure = 0.32 + 0.04 * np.eye(3)[labels]  # every expected level is within 0.04 of 1
    assert choose_cuts(unsure, labels) == () != choose_cuts(0.1 + 0.7 * np.eye(3)[labels], labels)
