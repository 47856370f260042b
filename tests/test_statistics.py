import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from sklearn import metrics

from helpers import read_csv
from suremark_training.validation import statistics as st

PAIRS = some.lists(some.tuples(some.integers(0, 4), some.integers(0, 4), some.integers(1, 4)), min_size=1, max_size=30)


def column(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


def by_id(path, order):
    rows = {row["spkitemid"]: row for row in read_csv(path)}
    return [rows[row["spkitemid"]] for row in order]


def labelled(path, label):
    return next(row for row in read_csv(path) if row[""] == label)


@pytest.mark.parametrize("name", ["with_h2", "include_zeros"])
def test_agreement_matches_rsmtool(shared_data, name):
    folder = shared_data / "rsmtool" / name
    rows = read_csv(folder / "pred_processed.csv")
    h, m, smooth = (column(rows, key) for key in ("sc1", "scale_trim_round", "scale_trim"))
    second, w = column(by_id(folder / "test_human_scores.csv", rows), "sc2"), np.ones(len(h))

    for expected, other, smd in (
        (labelled(folder / "eval.csv", "scale_trim_round"), m, st.smd),
        (read_csv(folder / "consistency.csv")[0], second, st.pooled_smd),
    ):
        found = {"exact_agr": 100 * st.exact(h, other, w), "adj_agr": 100 * st.adjacent(h, other, w)}
        found |= {"kappa": st.kappa(h, other, w), "wtkappa": st.qwk(h, other, w), "SMD": smd(h, other, w)}
        assert found == pytest.approx({key: float(expected[key]) for key in found}, abs=1e-6)
    for label, scores in (("scale_trim", smooth), ("scale_trim_round", m)):
        expected = float(labelled(folder / "true_score_eval.csv", label)["PRMSE true"])
        assert st.prmse(np.column_stack([h, second]), scores, w) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("subgroup", ["L1", "QUESTION"])
def test_subgroup_gaps_match_rsmtool(shared_data, subgroup):
    folder = shared_data / "rsmtool/with_h2"
    rows = read_csv(folder / "pred_processed.csv")
    groups = np.array([row[subgroup] for row in by_id(folder / "test_metadata.csv", rows)])
    for expected in read_csv(folder / f"eval_by_{subgroup}.csv")[1:]:
        found = st.dsm(
            column(rows, "sc1"), column(rows, "scale_trim_round"), np.ones(len(rows)), groups == expected[""]
        )
        assert found == pytest.approx(float(expected["DSM.scale_trim_round"]), abs=1e-6)


@pytest.mark.parametrize(("name", "expected"), [("prmse_data", 0.5409673), ("prmse_data_sparse_matrix", 0.538748)])
def test_prmse_with_up_to_four_raters_matches_rsmtool(shared_data, name, expected):
    rows = read_csv(shared_data / f"rsmtool/prmse/{name}.csv")
    ratings = np.column_stack([column(rows, f"h{k}") for k in (1, 2, 3, 4)])
    assert st.prmse(ratings, column(rows, "system"), np.ones(len(rows))) == pytest.approx(expected, abs=1e-6)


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
    ratings = np.column_stack([h, np.where(w > 2, m, np.nan)])
    np.testing.assert_allclose(st.smd(h, m, w), st.smd(h[copies], m[copies], np.ones(len(copies))), atol=1e-9)
    np.testing.assert_allclose(
        st.prmse(ratings, m, w), st.prmse(ratings[copies], m[copies], np.ones(len(copies))), atol=1e-6
    )
