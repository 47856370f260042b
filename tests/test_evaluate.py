import json
import random
import re
import shutil
from collections import defaultdict

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from helpers import suremark, write_csv
from suremark import SuremarkError, load_item
from suremark_training.validation.evaluation import evaluate
from suremark_training.validation.report import render_report

ITEM = (
    "id: a\nkind: text\ndata: t.csv\nsubgroups: [group]\ntraits:\n  score: {levels: [0, 1, 2], second_rater: score2}\n"
)
SCRIPT = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"><b id=injected>"


def simulate(rows=3000, seed=0):
    """An engine that is right 95% of the time when it scores, and often wrong when it defers."""
    rng = np.random.default_rng(seed)
    human, scored = rng.integers(3, size=rows), rng.random(rows) < 0.75
    engine = np.where(rng.random(rows) < np.where(scored, 0.93, 0.5), human, rng.integers(3, size=rows))
    second = np.where(rng.random(rows) < 0.8, human, rng.integers(3, size=rows))
    scores = [
        {"id": f"0{k}", "decision": "scored" if s else "deferred", "score": m if s else "", "score_suggested": m}
        | {"confidence": rng.uniform(0.5, 0.75) + 0.25 * s, "read_behind": rng.random() < 0.1}
        for k, (m, s) in enumerate(zip(engine, scored, strict=True))
    ]
    labels = [
        {"id": f"0{k}", "text": "an answer", "score": h, "score2": second[k], "group": "Zoe" if k < 3 else "ab"[k % 2]}
        for k, h in enumerate(human)
    ]
    return scores, labels


@pytest.fixture
def files(tmp_path):
    (tmp_path / "item.yaml").write_text(ITEM)
    return lambda scores, labels: (
        write_csv(tmp_path / "scores.csv", scores),
        write_csv(tmp_path / "labels.csv", labels),
    )


@pytest.fixture
def judged(files, tmp_path):
    def judged(scores, labels, *overrides):
        return evaluate(load_item(tmp_path / "item.yaml", overrides), *map(str, files(scores, labels))).figures

    return judged


def gates(figures):
    """Each limit's status, by its key. Where it applies several times, as to each level, the statuses are joined."""
    statuses = defaultdict(set)
    for gate in figures["traits"]["score"]["gates"]:
        statuses[gate["key"]].add(gate["status"])
    return {key: " ".join(sorted(found)) for key, found in statuses.items()}


def without_second(labels):
    return [{key: value for key, value in row.items() if key != "score2"} for row in labels]


def test_the_command_prints_engine_accepted_and_final_apart(files, tmp_path):
    scores, labels = simulate()
    scores[0] |= {"decision": "error", "score": "", "score_suggested": "", "confidence": ""}
    paths = files(scores, labels[::-1])
    done = suremark("evaluate", paths[0], "--against", paths[1], "--item", tmp_path / "item.yaml", "--json")
    trait = json.loads(done.stdout)["traits"]["score"]

    pairs = [(int(label["score"]), row) for label, row in zip(labels, scores, strict=True)]
    expected = {
        "engine": [(h, row["score_suggested"]) for h, row in pairs[1:]],
        "accepted": [(h, row["score"]) for h, row in pairs if row["decision"] == "scored"],
        "final": [
            (label["score"], row["score"] if row["decision"] == "scored" else label["score2"])
            for label, row in zip(labels, scores, strict=True)
        ],
    }
    for name, rows in expected.items():
        h, m = np.array(rows).T
        figures = (
            len(h),
            (h == m).mean(),
            cohen_kappa_score(h, m, weights="quadratic"),
            (m - h).mean() / h.std(ddof=1),
        )
        assert [trait[name][key] for key in ("n", "exact", "qwk", "smd")] == pytest.approx(figures)
    low, high = trait["engine"]["intervals"]["exact"]
    exact = trait["engine"]["exact"]
    assert (high - low) / 2 == pytest.approx(1.96 * (exact * (1 - exact) / 2999) ** 0.5, rel=0.15)


def test_labels_on_deferred_and_read_behind_rows_alone_estimate_the_whole(judged):
    scores, labels = simulate(20_000)
    truth = judged(scores, labels)["traits"]["score"]
    seen = [
        label for label, row in zip(labels, scores, strict=True) if row["decision"] != "scored" or row["read_behind"]
    ]
    estimate = judged(scores, seen)["traits"]["score"]
    for name in ("engine", "accepted", "final"):
        assert estimate[name]["exact"] == pytest.approx(truth[name]["exact"], abs=0.015)
    assert estimate["weighted"] and estimate["engine"]["n"] == len(seen)
    assert np.sum(estimate["engine"]["confusion"]) == len(seen)  # a response counts once, whatever it stands for


def test_labels_on_one_side_alone_pass_no_gate(judged):
    scores, labels = simulate()
    figures = judged(scores, [label for label, row in zip(labels, scores, strict=True) if row["decision"] == "scored"])
    assert not figures["passed"] and set(gates(figures).values()) == {"not_assessed"}


def test_a_failed_gate_says_by_how_much(judged):
    assert judged(*simulate())["passed"]
    figures = judged(*simulate(), "gates.qwk=0.9")
    qwk = figures["traits"]["score"]["engine"]["qwk"]
    assert figures["blockers"] == [f"score: the engine's QWK is {qwk:.3f}, {0.9 - qwk:.3f} below the minimum of 0.9"]


def test_an_undefined_statistic_is_null_and_passes_no_gate(judged):
    scores, labels = simulate(100)
    figures = judged(
        [row | {"score": 1, "score_suggested": 1} for row in scores], [row | {"score": 1} for row in labels]
    )
    engine = figures["traits"]["score"]["engine"]
    assert (engine["exact"], engine["qwk"], engine["kappa"], engine["smd"]) == (1, None, None, None)
    assert "pass" not in gates(figures).values() and not figures["passed"]
    json.dumps(figures, allow_nan=False)


def test_too_few_cases_block_overall_and_only_warn_for_a_subgroup(judged):
    assert gates(judged(*simulate(30)))["final_qwk_drop"] == "not_assessed"
    figures = judged(*simulate())
    assert figures["passed"] and "1 small group(s)" in figures["not_assessed"][0]
    assert "Zoe" not in json.dumps(figures)


def test_a_clear_subgroup_gap_blocks_in_final_scores_and_in_the_engines_only_if_asked(judged):
    scores, labels = simulate()
    strict = [k for k in range(0, len(scores), 4) if labels[k]["score"] == 2]
    for k in strict:
        scores[k] |= {"score_suggested": 0, "decision": "deferred", "score": ""}
    figures = judged(scores, labels, "gates.dsm=0.1")
    assert (gates(figures)["dsm"], gates(figures)["final_dsm"]) == ("fail not_assessed", "not_assessed pass")
    groups = figures["traits"]["score"]["subgroups"]["group"]["groups"]
    assert groups["a"]["deferred"] == pytest.approx(np.mean([row["decision"] != "scored" for row in scores[4::2]]))
    assert groups["a"]["deferred"] > groups["b"]["deferred"] + 0.08
    for k in strict:
        scores[k] |= {"decision": "scored", "score": 0}
    assert "fail" in gates(judged(scores, labels))["final_dsm"]


def test_unordered_levels_are_gated_on_kappa_and_have_no_smd(judged):
    figures = judged(*simulate(), "traits.score.ordered=false")
    assert "final kappa" in figures["traits"]["score"]["gates"][0]["name"]
    assert figures["passed"] and gates(figures)["final_smd"] == "not_assessed"


def test_deferring_everything_makes_final_scores_the_second_raters_and_no_better(judged):
    scores, labels = simulate(300)
    figures = judged([row | {"decision": "deferred", "score": ""} for row in scores], labels)
    trait = figures["traits"]["score"]
    assert trait["final"]["qwk"] == pytest.approx(trait["human_human"]["qwk"]) and trait["final"]["qwk"] < 0.9
    assert trait["workload"][-1]["final_agreement"] == pytest.approx(trait["human_human"]["qwk"], abs=0.03)
    assert [words.split(" is ")[0] for words in figures["blockers"]] == ["the share that the engine scores"]


def test_labels_that_lack_the_items_second_rater_do_not_drop_its_gates(judged):
    scores, labels = simulate()
    figures = judged(scores, without_second(labels), "gates.qwk_drop=0.1")
    assert gates(figures)["final_qwk_drop"] == gates(figures)["qwk_drop"] == "not_assessed"
    assert not figures["passed"] and "no double scores in score2" in figures["blockers"][0]


def test_with_one_rater_it_shows_what_is_known_and_names_what_is_not(judged):
    scores, labels = simulate()
    figures = judged(scores, without_second(labels), "traits.score={levels: [0, 1, 2]}")
    final = figures["traits"]["score"]["final"]
    assert (final["qwk"], final["exact"]) == (None, None) and abs(final["smd"]) < 0.05
    assert {row["final_agreement"] for row in figures["traits"]["score"]["workload"]} == {None}
    assert "it is not known how well final scores agree" in figures["headline"]
    assert figures["verdict"] == "The gates that can be assessed are passed."
    assert [gates(figures)[key] for key in ("final_qwk_drop", "scored_exact")] == ["not_assessed", "pass"]


def test_an_engine_that_gives_credit_to_many_true_zeros_fails(judged):
    scores, labels = simulate()
    for k, (row, label) in enumerate(zip(scores, labels, strict=True)):
        if label["score"] == 0 and k > 120:
            label["score"] = label["score2"] = row["score_suggested"] = 1
            row["score"] = 1 if row["decision"] == "scored" else ""
        elif label["score"] == 0 and k % 2:
            row |= {"decision": "scored", "score": 1}
    assert "recall of level 0" in judged(scores, labels)["blockers"][0]
    assert (
        "level 0's responses"
        in judged(scores, without_second(labels), "traits.score={levels: [0, 1, 2]}")["blockers"][0]
    )


def test_intervals_are_wider_where_one_student_gave_several_like_responses(judged):
    scores, labels = simulate(200)
    scores, labels = (
        [row | {"id": f"{row['id']}-{k}", "student": row["id"]} for row in rows for k in range(9)]
        for rows in (scores, labels)
    )
    low, high = judged(scores, labels)["traits"]["score"]["engine"]["intervals"]["exact"]
    assert high - low > 0.08


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(20))
def test_any_mixture_of_missing_labels_and_decisions_gives_figures_and_a_report(judged, tmp_path, seed):
    rng = random.Random(seed)
    scores, labels = simulate(rng.choice([1, 2, 80, 150]), seed)
    for rows, changes in (
        (scores, {"decision": "unscorable", "score": "", "score_suggested": "", "confidence": ""}),
        (scores, {"decision": "deferred", "score": ""}),
        (scores, {"confidence": ""}),
        (labels, {"score": ""}),
        (labels, {"score2": ""}),
        (labels, {"group": ""}),
    ):
        for row in rng.sample(rows, round(len(rows) * rng.choice([0, 0, 0, 0.3, 1]))):
            row |= changes
    overrides = rng.choice(
        [[], ["traits.score.ordered=false"], ["gates={qwk: 0.7, qwk_drop: 0.1, smd: 0.1, dsm: 0.1}"]]
    )
    figures, item = judged(scores, labels, *overrides), load_item(tmp_path / "item.yaml", overrides)
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures
    assert not figures["passed"] or (figures["automation"] >= 0.2 and figures["traits"]["score"]["final"]["n"] >= 50)
    words = re.sub(r'src="[^"]*"', "", render_report(item, item.gates, figures))
    assert figures["verdict"] in words and not re.search(r"\bnan\b|\bNone\b", words)


def test_ids_that_were_kept_from_being_formulas_still_join(judged):
    scores, labels = simulate(60)
    scores[0]["id"], labels[0]["id"] = "'=1+1", "=1+1"
    assert judged(scores, labels)["labelled"] == 60


def test_files_that_do_not_belong_together_are_refused(judged):
    scores, labels = simulate(5)
    with pytest.raises(SuremarkError, match="leading zeros"):
        judged(scores, [row | {"id": f"x{row['id']}"} for row in labels])
    with pytest.raises(SuremarkError, match="another item"):
        judged([row | {"item": "b"} for row in scores], labels)
    with pytest.raises(SuremarkError, match="row 7: the id is the same as in row 2"):
        judged([*scores, scores[0]], labels)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_in_a_browser_markup_in_a_response_stays_text_and_nothing_is_fetched(files, tmp_path):
    from playwright.sync_api import sync_playwright

    scores, labels = simulate(200)
    scores = [row | {"id": row["id"] + SCRIPT} for row in scores]
    labels = [row | {"id": row["id"] + SCRIPT, "text": SCRIPT, "group": SCRIPT} for row in labels]
    paths, report = files(scores, labels), tmp_path / "report.html"
    common = ["evaluate", paths[0], "--against", paths[1], "--item", tmp_path / "item.yaml", "--report", report]
    assert suremark(*common).returncode == 0 and "<blockquote>" not in report.read_text()
    assert suremark(*common, "--gallery").returncode == 0

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        page, fetched = (
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page(),
            [],
        )
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(report.as_uri())
        assert page.title() == "Validation report: a"
        assert page.locator("blockquote").first.inner_text() == SCRIPT
        assert page.locator("script, #injected").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        assert [url for url in fetched if not url.startswith("data:")] == [report.as_uri()]
