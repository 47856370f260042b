import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from sklearn import metrics

from rsmtool_cases import CASES, FIGURES, ratings
from suremark_training.validation import statistics as st

PAIRS = some.lists(some.tuples(some.integers(0, 4), some.integers(0, 4), some.integers(1, 4)), min_size=1, max_size=30)


@pytest.mark.parametrize("name", CASES)
def test_every_statistic_matches_rsmtool(name):
    (humans, m, groups), expected = ratings(name), json.loads(FIGURES.read_text())[name]
    h, second, w = humans[:, 0], humans[:, 1], np.ones(len(m))
    double = np.isfinite(second)

    def agreement(smd, *pair):
        found = {"exact_agr": 100 * st.exact(*pair), "adj_agr": 100 * st.adjacent(*pair)}
        return found | {"kappa": st.kappa(*pair), "wtkappa": st.qwk(*pair), "SMD": smd(*pair)}

    assert agreement(st.smd, h, m, w) == pytest.approx(expected["engine"], abs=1e-6)
    assert agreement(st.pooled_smd, h[double], second[double], w[double]) == pytest.approx(expected["humans"], abs=1e-6)
    assert st.prmse(humans, m, w) == pytest.approx(expected["prmse"], abs=1e-6)
    assert [st.dsm(h, m, w, w * (groups == k)) for k in range(3)] == pytest.approx(expected["dsm"], abs=1e-6)


@pytest.mark.filterwarnings("ignore")
@given(PAIRS)
def test_agreement_matches_scikit_learn(pairs):
    h, m, w = np.array(pairs).T
    options = {"labels": range(5), "sample_weight": w}
    expected = [metrics.cohen_kappa_score(h, m, weights=kind, **options) for kind in (None, "quadratic")]
    np.testing.assert_allclose([st.kappa(h, m, w), st.qwk(h, m, w)], expected, atol=1e-9)
    assert st.exact(h, m, w) == pytest.approx(metrics.accuracy_score(h, m, sample_weight=w))
    by_level = metrics.precision_recall_fscore_support(h, m, zero_division=np.nan, **options)[:3]
    found = [[f(h, m, w, level) for level in range(5)] for f in (st.precision, st.recall, st.f1)]
    np.testing.assert_allclose(found, by_level, atol=1e-9)


@given(PAIRS)
def test_a_weight_is_a_number_of_copies(pairs):
    h, m, w = np.array(pairs, float).T
    copies = np.repeat(np.arange(len(h)), w.astype(int))
    both = np.column_stack([h, np.where(w > 2, m, np.nan)])
    np.testing.assert_allclose(st.smd(h, m, w), st.smd(h[copies], m[copies], np.ones(len(copies))), atol=1e-9)
    np.testing.assert_allclose(st.prmse(both, m, w), st.prmse(both[copies], m[copies], np.ones(len(copies))), atol=1e-6)
