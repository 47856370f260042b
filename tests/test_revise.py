"""`models revise` and `models predictions`, which work from a version's stored held-out rows."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from helpers import ROOT, assert_same, copy_of, held_back, read_csv, suremark, write_csv
from suremark import Response, Scorer, Store, SuremarkError
from suremark.store.manifest import REPORT, WEIGHTS, Outcome
from suremark_training.revise import revise
from suremark_training.train import train

DRAWING, TEXT = "dye-drawing", "dye-explanation"


def stored(store):
    return {path: path.read_bytes() for path in Path(store.location).rglob("*/*/*") if path.is_file()}


@pytest.fixture
def double_scored(text_item, text_file, tmp_path):
    """An item with a second rater and subgroups, one of them small."""
    rows = read_csv(text_file.with_name("train.csv"))
    for k, row in enumerate(rows):
        row |= {"motion2": int(row["motion"]) ^ (k % 11 == 0), "home": "Zoe" if k < 3 else "ab"[k % 2]}
    settings = [f"data={write_csv(tmp_path / 't.csv', rows)}", "traits.motion.second_rater=motion2", "subgroups=home"]
    return lambda *more: text_item(*settings, "folds=3", "training.epochs=0", *more)


@pytest.mark.parametrize(
    "changes",
    [
        ["deferral=auto", "gates={}"],
        ["deferral.max_disagreement=0.2", "read_behind=0.5", "progression=[{level: high, when: {motion: 1}}]"],
        ["alerts=[beaker]", "gates.qwk=0.99"],
    ],
)
def test_a_revision_equals_a_full_retrain_under_that_policy(double_scored, text_file, tmp_path, changes):
    store, other = Store(tmp_path / "one"), Store(tmp_path / "other")
    first = train(double_scored(), store).manifest
    before = stored(store)
    revised, retrained = revise(store, TEXT, 1, changes), train(double_scored(*changes), other).manifest

    fields = {"model", "policy", "threshold", "blockers", "expected", "validation"}
    assert revised.model_dump(include=fields) == retrained.model_dump(include=fields)
    assert revised.validation != first.validation and revised.training.revision_of == 1
    assert revised.files[WEIGHTS] == first.files[WEIGHTS]
    assert revised.files[WEIGHTS].sha256 == retrained.files[WEIGHTS].sha256
    assert f"{TEXT}, version 2" in store.read(revised, REPORT).decode()
    assert store.live(TEXT) == 1 and before.items() <= stored(store).items()

    def results(store, version):
        found = Scorer(store).score(replace(response, version=version) for response in held_back(text_file, TEXT))
        return [replace(result, version=None) for result in found]

    assert_same(results(store, 2), results(other, 1))


def test_a_revised_drawing_item_equals_a_retrain_early_stopping_included(store, drawing_item, tmp_path):
    revised = revise(copy_of(store, tmp_path), DRAWING, 1, ["deferral.budget=0.5"])
    retrained = train(drawing_item("deferral.budget=0.5"), Store(tmp_path / "other")).manifest
    assert (revised.validation, revised.expected) == (retrained.validation, retrained.expected)
    assert revised.expected.mean_views != store.manifest(DRAWING).expected.mean_views


def test_the_command_loads_no_model_and_can_replace_the_live_version(store, tmp_path):
    store = copy_of(store, tmp_path)
    code = "import atexit, sys, suremark_cli; atexit.register(lambda: print(*sys.modules)); suremark_cli.main()"
    words = ["models", "revise", TEXT, "1", "--set", "read_behind=0.1", "--promote", "--store", store.location]
    out = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True).stdout
    assert "Version 2 is live" in out and "read_behind from 0.02 to 0.1" in out
    assert "pyarrow" in out.split() and not {"torch", "transformers", "huggingface_hub"} & set(out.split())


def test_a_revision_that_automates_much_less_is_worse_and_a_retrain_says_that_its_policy_differs(
    store, text_item, tmp_path
):
    store = copy_of(store, tmp_path)
    assert revise(store, TEXT, 1, ["deferral.budget=0.6"], promote=True).comparison.outcome is Outcome.WORSE
    assert store.live(TEXT) == 1
    store.promote(TEXT, 2)
    again = train(text_item(), store, reuse=True).manifest
    assert again.comparison.policy_changes == ['deferral from {"budget": 0.6} to {"budget": 0.25}']


@pytest.mark.usefixtures("without_tricks")
def test_alert_phrases_can_be_added_once_the_tables_are_gone(double_scored, tmp_path):
    store = Store(tmp_path / "store")
    train(double_scored(), store)
    (tmp_path / "t.csv").unlink()
    revise(store, TEXT, 1, ["alerts=[beaker]"])
    assert "do not count the new alert phrases" in revise(store, TEXT, 2, ["read_behind=0"]).validation["warnings"][-1]
    assert Scorer(store).score([Response("1", TEXT, text="the beaker turns red", version=3)])[0].reason == "alert"


@pytest.mark.parametrize(
    ("item", "version", "change", "cause"),
    [
        (TEXT, 1, "seed=1", "seed shapes the model"),
        (TEXT, 1, "traits.motion.levels=[1, 2]", "traits shapes the model"),
        (TEXT, 1, "budget=0.1", "budget: there is no such key"),
        (TEXT, 1, "deferral.budget=25", "deferral.budget"),
        (TEXT, 1, "deferral=0.3", "write auto, or"),
        (TEXT, 1, "gates.final_smd=nan", "gates.final_smd"),
        (TEXT, 1, "read_behind", "has no value"),
        (TEXT, 1, "progression=[{level: 1, when: {speed: 1}}]", "unknown trait or level"),
        (DRAWING, 1, "alerts=[a]", "only for items of kind text"),
        (TEXT, 9, "read_behind=0", "no version 9"),
        ("absent", 1, "read_behind=0", "no item"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(store, item, version, change, cause):
    before = stored(store)
    with pytest.raises(SuremarkError, match=cause):
        revise(store, item, version, [change])
    assert stored(store) == before


@pytest.mark.usefixtures("without_tricks")
def test_what_a_version_did_not_keep_takes_a_retrain(double_scored, tmp_path):
    old = Store(shutil.copytree(ROOT / "tests/formats/1/store", tmp_path / "old"))
    with pytest.raises(SuremarkError, match="kept no held-out predictions\\. Train the item again"):
        revise(old, TEXT, 1, ["read_behind=0"])
    store = Store(tmp_path / "store")
    train(double_scored(), store)
    with pytest.raises(SuremarkError, match="did not keep the names"):
        revise(store, TEXT, 1, ["gates.min_subgroup=2"])


@pytest.mark.usefixtures("without_tricks")
def test_a_committee_can_join_the_predictions_to_its_table_and_recompute_the_report(double_scored, tmp_path):
    store = Store(tmp_path / "store")
    figures = train(double_scored(), store).manifest.validation
    export = ["models", "predictions", TEXT, 1, "--store", store.location, "--out", tmp_path / "out.csv"]
    assert suremark(*export).returncode == 0
    rows, theirs = read_csv(tmp_path / "out.csv"), {row["id"]: row for row in read_csv(tmp_path / "t.csv")}
    assert {row["id"] for row in rows} == set(theirs) and "Zoe" not in str(rows)

    first = [theirs[row["id"]]["motion"] for row in rows]
    final = [row["motion"] if row["decision"] == "scored" else theirs[row["id"]]["motion2"] for row in rows]
    assert (first, final) == ([row["motion_first_rater"] for row in rows], [row["motion_final"] for row in rows])
    assert cohen_kappa_score(first, final, weights="quadratic") == pytest.approx(
        figures["traits"]["motion"]["final"]["qwk"]
    )
    assert np.mean([row["decision"] == "scored" for row in rows]) == pytest.approx(figures["automation"])
    deferred = np.mean([row["decision"] != "scored" for row in rows if row["subgroup_home"] == "a"])
    assert deferred == pytest.approx(figures["traits"]["motion"]["subgroups"]["home"]["groups"]["a"]["deferred"])

    assert "also an input" in suremark(*export[:-1], tmp_path / "t.csv").stderr
    (tmp_path / "t.csv").rename(tmp_path / "moved.csv")
    assert "300 of them have only a hashed id" in suremark(*export).stdout
    for row, named in zip(read_csv(tmp_path / "out.csv"), rows, strict=True):
        assert (
            not row["id"] and row["id_hash"] == hashlib.sha256((row["id_salt"] + named["id"]).encode()).hexdigest()[:24]
        )
    assert suremark(*export, "--ids", tmp_path / "moved.csv").returncode == 0
    assert read_csv(tmp_path / "out.csv") == rows
