import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import safetensors.torch
import torch
from PIL import Image

from helpers import copy_of, held_back, read_csv, write_csv
from suremark import Scorer, Store, SuremarkError
from suremark.models.ngrams import buckets
from suremark.store.manifest import SPLITS, WEIGHTS, Outcome
from suremark.store.promotion import status
from suremark_training.augmentation.for_review import augment
from suremark_training.data import splits
from suremark_training.data.dataset import load_dataset
from suremark_training.data.tables import read_tables, responses_of
from suremark_training.fitting.fitter import Fitter
from suremark_training.fitting.loss import RubricLoss, Scale
from suremark_training.train import split, train
from suremark_training.validation.held_out import HeldOut

TEXT = "dye-explanation"


@pytest.fixture
def rows(text_file):
    return read_csv(text_file.with_name("train.csv"))


def test_the_models_learn(store):
    for item in ("dye-drawing", TEXT):
        assert min(trait["engine"]["qwk"] for trait in store.manifest(item).validation["traits"].values()) > 0.5


def test_both_kinds_train_in_fp32_too(drawing_item, text_item, tmp_path, monkeypatch):
    monkeypatch.setenv("SUREMARK_PRECISION", "fp32")
    for item in (drawing_item("views=3"), text_item()):
        manifest = train(item, Store(tmp_path)).manifest
        assert manifest.training.runtime.startswith("torch-fp32")
        assert min(trait["engine"]["qwk"] for trait in manifest.validation["traits"].values()) > 0.5


def test_the_same_seed_gives_the_same_weights(store, text_item, tmp_path):
    again = train(text_item(), Store(tmp_path)).manifest
    assert again.files[WEIGHTS].sha256 == store.manifest(TEXT).files[WEIGHTS].sha256


def test_the_store_holds_no_response_and_no_id(store, rows):
    paths = [path for path in Path(store.location).rglob("*") if path.is_file()]
    tables = [pyarrow.parquet.read_table(path).to_pylist() for path in paths if path.suffix == ".parquet"]
    stored = b"".join(path.read_bytes() for path in paths) + str(tables).encode()
    assert len(tables) == 4 and b"dye-explanation" in stored
    assert not [row["id"] for row in rows if row["id"].encode() in stored or row["text"].encode() in stored]
    found = splits.stored_splits(store, store.manifest(TEXT), np.array([row["id"] for row in rows] + ["new"]))
    assert set(found[:-1]) == {"fit", "choose", "judge"} and found[-1] == ""


def test_the_labels_that_judge_and_certify_choose_nothing_else(text_item):
    item = text_item("augmentation=smote")
    fitter = Fitter(item)
    data = load_dataset(item, read_tables(item), fitter.backbone)
    (part,) = splits.parts(split(item, data))

    def outcome(flipped):
        labels = data.labels.copy()
        labels[flipped] = 1 - labels[flipped]
        found = fitter.run(replace(data, labels=labels), [part])
        (predicted,) = found.predicted
        assert predicted.rows[predicted.judged].tolist() == part.judge.tolist()
        return {name: t.tolist() for name, t in found.weights.items()}, found.model.cuts, predicted.views.tolist()

    honest = outcome([])
    assert outcome(part.judge) == honest
    assert outcome(part.choose) != honest


def test_a_small_item_is_judged_out_of_fold_on_every_row_and_refitted_on_all(
    text_item, text_file, tmp_path, monkeypatch
):
    sizes, fit = [], Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda self, data, stage: sizes.append(len(data)) or fit(self, data, stage))
    item = text_item("training.epochs=1").model_copy(update={"folds": None})
    manifest = train(item, Store(tmp_path)).manifest
    assert manifest.validation["out_of_fold"] and manifest.validation["responses"] == 300
    assert (len(sizes), sum(sizes[:5]), sizes[5]) == (6, 4 * 300, 300)
    assert manifest.validation["reasons"]["low_confidence"] == pytest.approx(75, abs=2)


@pytest.mark.parametrize("epochs", [3, 0], ids=["lora", "frozen"])
@pytest.mark.parametrize("kind", ["drawing", "text"])
def test_validations_decisions_equal_the_services_on_the_same_rows(kind, epochs, request, tmp_path, monkeypatch):
    monkeypatch.setenv("SUREMARK_PRECISION", "fp32")
    folder = request.getfixturevalue(f"{kind}_file").parent
    rows = read_csv(folder / "train.csv")
    for k, row in enumerate(rows):
        if kind == "drawing":
            row["image"] = folder / row["image"]
            if k % 8 == 0:
                Image.open(row["image"]).point(lambda value: 224 + value // 8).save(tmp_path / f"{k}.png")
                row["image"] = tmp_path / f"{k}.png"
        elif k % 16 == 0:
            row["text"] += f" purple emergency {k}"
    item = request.getfixturevalue(f"{kind}_item")(
        f"data={write_csv(tmp_path / 't.csv', rows)}", f"training.epochs={epochs}"
    )
    store = Store(tmp_path / "store")
    manifest = train(item, store).manifest

    held_out = HeldOut.stored(store, manifest)
    table = read_tables(item)
    by_hash = dict(zip(splits.hashed_ids(held_out.salt, [row.id for row in table]), table, strict=True))
    results = Scorer(store).score(responses_of(item, [by_hash[name] for name in held_out.ids]))
    replayed = held_out.replay(manifest.threshold)
    assert [result.reason for result in results] == replayed.reasons.tolist()
    assert {"", "low_confidence", "alert" if kind == "text" else "nearly_blank"} <= set(replayed.reasons)
    assert [result.views for result in results] == replayed.views.tolist()
    assert [result.confidence for result in results] == pytest.approx(replayed.confidence, abs=1e-4)
    levels = [[item.levels[name].index(trait.suggested) for name, trait in r.traits.items()] for r in results]
    assert levels == replayed.levels.tolist()
    assert (replayed.reasons[held_out.judged] == "").sum() == manifest.validation["scored"]
    assert held_out.labels[:, :, 0].tolist() == [by_hash[name].first for name in held_out.ids]


@pytest.mark.usefixtures("without_tricks")
def test_only_a_first_passing_version_goes_live_by_itself(text_item, tmp_path):
    store, quick = Store(tmp_path), "training.epochs=0"
    failed = train(text_item(quick, "gates.qwk=1.1"), store, promote=True)
    assert not failed.live and "below the minimum of 1.1" in failed.manifest.blockers[0]
    assert [train(text_item(quick), store).live for _ in range(2)] == [True, False]
    promoted = train(text_item(quick), store, promote=True)
    assert promoted.live and store.live(TEXT) == 4
    assert promoted.manifest.comparison.n == promoted.manifest.validation["responses"]


@pytest.mark.usefixtures("without_tricks")
def test_reuse_takes_only_a_version_from_the_same_inputs_and_respects_a_rollback(text_item, tmp_path):
    store = Store(tmp_path)

    def submit(*settings):
        trained = train(text_item("training.epochs=0", *settings), store, promote=True, reuse=True)
        return trained.manifest.version, trained.live

    assert [submit(), submit(), submit("read_behind=0.1")] == [(1, True), (1, True), (2, True)]
    store.rollback(TEXT)
    assert submit("read_behind=0.1") == (2, False)


@pytest.mark.usefixtures("without_tricks")
def test_of_a_later_table_only_read_behind_rows_judge_and_earlier_rows_keep_their_split(
    store, text_item, rows, tmp_path
):
    store, other = copy_of(store, tmp_path / "one"), copy_of(store, tmp_path / "other")
    ids = np.array([row["id"] for row in rows])
    later = [
        r | {"id": f"new-{k}", "text": f"{r['text']} a{k}", "read_behind": k < 50} for k, r in enumerate(rows[:150])
    ]
    table, new_ids = write_csv(tmp_path / "later.csv", later), np.array([row["id"] for row in later])
    manifest = train(text_item(f"data=[train.csv, {table}]", "training.epochs=0", "seed=7"), store).manifest
    assert (
        splits.stored_splits(store, manifest, ids).tolist()
        == splits.stored_splits(store, store.manifest(TEXT), ids).tolist()
    )
    found = splits.stored_splits(store, manifest, new_ids)
    assert "judge" in found[:50] and set(found[50:]) == {"fit"}
    assert manifest.comparison.n == manifest.validation["responses"]

    whole = text_item(f"data=[train.csv, {{path: {table}, representative: true}}]", "training.epochs=0")
    assert "judge" in splits.stored_splits(other, train(whole, other).manifest, new_ids)[50:]


def test_a_worse_version_does_not_replace_the_live_one(store, text_item, rows, tmp_path):
    store = copy_of(store, tmp_path)
    lies = [
        row | {"id": f"lie-{k}", "text": f"{row['text']} a{k}", "motion": 1 - int(row["motion"])}
        for k, row in enumerate(rows * 3)
    ]
    tables = f"data=[train.csv, {write_csv(tmp_path / 'later.csv', lies)}]"
    trained = train(text_item(tables, "training.epochs=0"), store, promote=True)
    assert not trained.live and trained.manifest.comparison.outcome is Outcome.WORSE
    assert "does better on the engine's QWK for motion" in status(trained.manifest, 1)
    assert trained.manifest.validation["responses"] == store.manifest(TEXT).validation["responses"]


@pytest.mark.parametrize("fault", ["weights", "manifest", "backbone", "rubric", "defers everything"])
@pytest.mark.usefixtures("without_tricks")
def test_promotion_fails_closed(text_item, small_bert, tmp_path, fault):
    store, backbone = Store(tmp_path / "store"), shutil.copytree(small_bert, tmp_path / "backbone")
    live = train(text_item("training.epochs=0", f"backbone={backbone}"), store).manifest
    if fault == "weights":
        Path(store.file_location(live, WEIGHTS)).write_bytes(b"")
    elif fault == "manifest":
        Path(store.location, TEXT, "versions/1.json").write_text("{")
    elif fault == "backbone":
        shutil.rmtree(backbone)
    changes = {"rubric": ["traits.motion.levels=[1, 0]"], "defers everything": ["deferral.threshold=1", "gates={}"]}
    trained = train(text_item("training.epochs=0", *changes.get(fault, [])), store, promote=True)
    assert not trained.live and store.live(TEXT) == 1
    assert trained.manifest.comparison.outcome is (Outcome.WORSE if fault == "defers everything" else Outcome.UNSETTLED)


@pytest.mark.parametrize("damaged", [WEIGHTS, SPLITS, "manifest"])
@pytest.mark.usefixtures("without_tricks")
def test_a_damaged_latest_version_can_be_retrained(text_item, tmp_path, damaged):
    store, item = Store(tmp_path), text_item("training.epochs=0")
    first = train(item, store).manifest
    path = tmp_path / TEXT / "versions/1.json" if damaged == "manifest" else store.file_location(first, damaged)
    Path(path).write_text("{")
    assert train(item, store, reuse=True).manifest.version == 2
    store.promote(TEXT, 2)
    assert Scorer(store).describe(TEXT).version == 2


@pytest.mark.usefixtures("without_tricks")
def test_with_folds_the_live_version_is_compared_on_its_own_held_out_rows(text_item, tmp_path):
    store = Store(tmp_path)
    trained = [train(text_item("training.epochs=0", "folds=3"), store, promote=True) for _ in range(2)][1]
    assert trained.live and (trained.manifest.comparison.n, trained.manifest.comparison.outcome) == (300, "no worse")


def test_a_word_that_few_students_use_cannot_be_found_in_the_store(text_item, rows, tmp_path):
    for k, row in enumerate(rows):
        row["student"] = k // 10
        row["text"] += f" {k}" + " Xiomara" * (k < 20) + " Quimby" * (k % 10 == 0)
    item = text_item(f"data={write_csv(tmp_path / 't.csv', rows)}", "training.epochs=0", "folds=2", "augmentation=ease")
    store = Store(tmp_path / "store")
    tensors = safetensors.torch.load(store.read(train(item, store).manifest, WEIGHTS))
    others = {bucket for row in rows for bucket in buckets(row["text"].replace(" Xiomara", ""))}

    def traces(word):
        places = sorted(set(buckets(word)) - (others if word == "Xiomara" else set()))
        rarity = tensors["familiarity/rarity"]
        assert places
        return bool(tensors["head/ngrams"][places].any()), bool((rarity[places] != rarity.max()).any())

    assert traces("Xiomara") == (False, False)  # in twenty responses, but of two students
    assert traces("Quimby") == (True, True)


@pytest.mark.usefixtures("without_tricks")
def test_reviewed_synthetic_rows_void_a_certificate(text_item, tmp_path):
    augment(text_item(), "smote", str(tmp_path / "rows.csv"))
    settings = ["training.epochs=0", "deferral.max_disagreement=0.5"]
    plain = train(text_item(*settings), Store(tmp_path)).manifest.validation
    reviewed = train(text_item(*settings, f"synthetic={tmp_path / 'rows.csv'}"), Store(tmp_path)).manifest.validation
    assert "certified" in plain["policy"] and "certified" not in reviewed["policy"]
    assert "not guaranteed" in reviewed["policy"] and "synthetic rows" in reviewed["warnings"][-1]


@pytest.mark.usefixtures("without_tricks")
def test_when_nothing_can_be_certified_all_is_deferred_and_it_says_what_it_would_take(text_item, text_file, tmp_path):
    manifest = train(text_item("deferral.max_disagreement=0.02"), Store(tmp_path)).manifest
    assert manifest.threshold is None and "more scored responses" in manifest.validation["policy"]
    Store(tmp_path).promote(TEXT, 1, force=True)
    assert {result.decision for result in Scorer(tmp_path).score(held_back(text_file, TEXT))} == {"deferred"}


def test_problems_in_a_table_are_reported_together_by_row(text_item, rows, tmp_path):
    rows[0]["motion"], rows[1]["melting"], rows[3]["id"], rows[4]["motion"] = "`", "10", rows[2]["id"], rows[4]["text"]
    with pytest.raises(SuremarkError) as caught:
        train(text_item(f"data={write_csv(tmp_path / 't.csv', rows)}"), Store(tmp_path / "store"))
    causes = [
        "row 2: '`' is not a level of motion",
        "row 3: '10' is not",
        "row 5: the id is the same as in row 4",
        "row 6",
    ]
    assert all(f"t.csv, {cause}" in str(caught.value) for cause in causes)
    assert rows[4]["text"] not in str(caught.value) and not (tmp_path / "store").exists()


def test_a_missing_or_unreadable_image_names_its_row(drawing_item, drawing_file, tmp_path):
    rows = [
        row | {"image": drawing_file.parent / row["image"]} for row in read_csv(drawing_file.with_name("train.csv"))
    ]
    for image, cause in (("gone.png", "there is no file"), (drawing_file, "the file is not an image")):
        rows[7]["image"] = image
        with pytest.raises(SuremarkError, match=f"row 9: {cause}"):
            train(drawing_item(f"data={write_csv(tmp_path / 't.csv', rows)}"), Store(tmp_path))


def test_a_level_with_too_few_examples_is_named_before_any_model_loads(text_item, tmp_path):
    with pytest.raises(SuremarkError, match="level 2 of motion has 0"):
        train(text_item("traits.motion.levels=[0, 1, 2]", "backbone=/nowhere"), Store(tmp_path))


@pytest.mark.usefixtures("without_tricks")
def test_missing_labels_are_masked_and_unusable_rows_are_counted(text_item, rows, tmp_path):
    for row in random.Random(0).sample(rows[3:], 100):
        row["motion"] = ""
    rows[0]["text"], rows[1]["text"] = " ", "dye " * 200
    rows[2] |= {"motion": "", "collisions": "NA", "melting": ""}
    manifest = train(text_item(f"data={write_csv(tmp_path / 't.csv', rows)}"), Store(tmp_path)).manifest
    traits = manifest.validation["traits"]
    assert manifest.training.left_out == {"blank": 1, "too_long": 1, "no_label": 1}
    assert traits["motion"]["engine"]["n"] < traits["melting"]["engine"]["n"]
    assert traits["motion"]["engine"]["qwk"] > 0.5


def test_the_loss_is_cross_entropy_and_ignores_missing_labels():
    labels = torch.tensor([[[1, np.nan], [np.nan, np.nan]], [[0, np.nan], [2, np.nan]]])
    logits = torch.randn(2, 5, requires_grad=True)
    loss = RubricLoss(labels, [Scale(2, True, False), Scale(3, False, False)], 1)(logits, torch.arange(2))
    entropy = torch.nn.functional.cross_entropy
    expected = entropy(logits[:, :2], torch.tensor([1, 0])) + entropy(logits[1:, 2:], torch.tensor([2]))
    loss.backward()
    assert loss.item() == pytest.approx(expected.item() / 2)
    assert not logits.grad[0, 2:].any()
