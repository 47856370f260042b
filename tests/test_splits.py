import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from suremark_training.data.splits import assign, link, parts


def example(seed, rows=200):
    rng = np.random.default_rng(seed)
    students, answers = rng.integers(rows, size=rows).astype(str), rng.integers(20 * rows, size=rows).astype(str)
    labels = (rng.random((rows, 2)) < [0.5, 0.1]).astype(float)
    labels[rng.random(rows) < 0.1, 0] = np.nan
    return labels, students, answers, link(students.tolist(), answers.tolist())


def test_rows_are_linked_through_students_and_answers_but_not_through_blanks():
    groups = link(["a", "a", "b", "", ""], ["x", "y", "y", "z", "w"])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 3


@given(st.integers(0, 10**6), st.sampled_from([0, 3, 5]))
def test_no_student_or_answer_is_on_both_sides_and_biased_rows_never_judge(seed, folds):
    labels, students, answers, groups = example(seed)
    representative = np.arange(200) < 160
    found = parts(assign(labels, groups, representative, folds, seed))
    for part in found:
        for key in (students, answers):
            assert not set(key[part.judge]) & set(key[np.union1d(part.fit, part.choose)])
            assert folds or not set(key[part.choose]) & set(key[part.fit])
        assert representative[part.judge].all() and representative[part.choose].all()
        assert not representative[part.fit].all()
    if folds:
        assert sorted(np.concatenate([part.judge for part in found])) == list(range(160))


def test_a_rare_level_is_spread_over_the_folds():
    labels = np.zeros((500, 3))
    labels[:250, 0], labels[100:110, 2] = 1, 1
    found = parts(assign(labels, np.arange(500), np.ones(500, bool), 5, 0))
    assert [labels[part.judge, 2].sum() for part in found] == [2] * 5


@given(st.integers(0, 10**6), st.sampled_from([0, 5]))
def test_a_response_keeps_its_split_when_more_arrive(seed, folds):
    labels, students, _, _ = example(seed)
    groups, everyone = link(students.tolist()), np.ones(200, bool)
    before = assign(labels[:150], groups[:150], everyone[:150], folds, seed)
    after = assign(labels, groups, everyone, folds, seed + 1, np.append(before, [""] * 50))
    assert after[:150].tolist() == before.tolist()
