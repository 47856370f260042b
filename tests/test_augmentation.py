import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from helpers import read_csv, write_csv
from suremark import Store, SuremarkError
from suremark_training.augmentation import alp, augmenter, ease, wordnet
from suremark_training.augmentation.for_review import augment
from suremark_training.augmentation.meaning import guarded, pivotal
from suremark_training.augmentation.remedy import RareLevel, Synthetic, Unavailable
from suremark_training.augmentation.review import read_synthetic, write_synthetic
from suremark_training.data import splits
from suremark_training.data.dataset import load_dataset
from suremark_training.data.tables import read_tables
from suremark_training.fitting import fitter as fitter_module
from suremark_training.fitting.fitter import Fitter
from suremark_training.train import train

pytestmark = pytest.mark.usefixtures("without_tricks")
LOCAL = ["smote", "ease", "alp", "substitute"]
REAL_ENCODER = "backbone=sentence-transformers/all-MiniLM-L6-v2"  # ease sifts out all that a random one labels
RARE = [
    "The carts do not stop because the force is weaker at 2.5 meters.",
    "The small magnet pushes the cart and the metal plate doesn't move.",
    "A strong field pushes the wagon. It goes faster than the other one.",
    "The magnetic force pushes the car, so three carts never touch.",
]


def require(method):
    try:
        if method == "alp":
            alp.parser()
    except Unavailable as error:
        pytest.skip(str(error))


def loaded(item):
    fitter = Fitter(item)
    return fitter, load_dataset(item, read_tables(item), fitter.backbone)


@pytest.fixture
def need(text_item):
    labels = np.array([1] * len(RARE) + [0] * 60)
    texts = RARE + [f"plain answer {k}" for k in range(60)]
    return RareLevel(text_item(), "melting", 1, [f"r{k}" for k in range(len(texts))], texts, labels, embed=None)


def test_pivotal_words_are_recognised():
    assert pivotal("It doesnt go faster, isn\u2019t more than 2.5 or two") == [
        "doesnt",
        "faster",
        "isn\u2019t",
        "more",
        "than",
        "2.5",
        "two",
    ]
    assert guarded("inaccurate") and guarded("bumpier") and not guarded("the cart moves")


@pytest.mark.parametrize("method", ["alp", "substitute"])
def test_rewording_keeps_negations_comparatives_and_numbers(need, method):
    require(method)
    rows = augmenter.REMEDIES[method](need, np.random.default_rng(0))
    assert len({row.text for row in rows} - set(RARE)) == len(rows) >= 8
    for row in rows:
        parent = RARE[need.ids.index(row.parents[0])]
        assert pivotal(row.text) == pivotal(parent)
        if method == "substitute":
            assert sum(a != b for a, b in zip(row.text.split(), parent.split(), strict=True)) == 1
    assert method != "alp" or any(len(row.parents) > 1 for row in rows)


def test_wordnet_gives_synonyms_of_the_commonest_sense():
    require("alp")
    assert set(wordnet.synonyms("car", "NOUN")) == {"auto", "automobile", "machine", "motorcar"}


def test_ease_extracts_clauses_but_never_from_under_a_negation():
    assert ease.extract("It moves 2.5 m because the charges repel. It is not slow because it is big.") == [
        "It moves 2.5 m because the charges repel.",
        "It moves 2.5 m",
        "the charges repel.",
        "It is not slow because it is big.",
    ]


def test_ease_labels_parts_by_a_model_and_sifts_out_positives_of_negative_parents(need):
    texts = [f"the dye melts {k} times. the cup is {k} high." for k in range(8)] + [
        f"the cup is {k} wide. it is red {k}." for k in range(60)
    ]
    texts[8] = "the dye melts here too. the cup is there."
    labels = np.array([1] * 8 + [0] * 60)
    need = replace(need, ids=list(map(str, range(68))), texts=texts, labels=labels)
    rows = ease.ease(
        replace(need, embed=lambda texts: np.array([["melts" in text] * 20 for text in texts], float)),
        np.random.default_rng(0),
    )
    assert {row.parents[0] for row in rows if row.level == 1} == set(map(str, range(8)))
    assert all(("melts" in row.text) == row.level for row in rows) and any(row.level == 0 for row in rows)


def test_smote_joins_near_rare_neighbours_until_the_levels_balance(need):
    places = np.array([*range(6), *range(100, 106), *[50] * 52], float)[:, None]
    need = replace(
        need, labels=np.array([1] * 12 + [0] * 52), embed=lambda texts: places[[need.texts.index(t) for t in texts]]
    )
    rows = augmenter.REMEDIES["smote"](need, np.random.default_rng(0))
    pairs = np.array([[int(name[1:]) for name in row.parents] for row in rows])
    assert len(rows) == 40 and pairs.max() < 12 and all(0 <= row.mix <= 1 for row in rows)
    assert (pairs[:, 0] // 6 == pairs[:, 1] // 6).all() and (pairs[:, 0] != pairs[:, 1]).all()


@pytest.mark.parametrize(
    ("method", "folds"), [*((method, 0) for method in LOCAL), ("smote", 3), ("file", 0), ("file", 3)]
)
def test_no_synthetic_row_derives_from_a_row_that_its_model_is_chosen_or_judged_on(
    text_item, tmp_path, monkeypatch, method, folds
):
    require(method)
    settings = [f"augmentation={method}", *[REAL_ENCODER] * (method == "ease")]
    if method == "file":
        augment(text_item(), "smote", str(tmp_path / "rows.csv"))
        settings = [f"synthetic={tmp_path / 'rows.csv'}"]
    used, examples = [], Fitter._examples
    monkeypatch.setattr(Fitter, "_examples", lambda self, data, rows: used.append(rows) or examples(self, data, rows))
    item, store = text_item("training.epochs=1", f"folds={folds}", *settings), Store(tmp_path)
    manifest = train(item, store).manifest

    for k, rows in enumerate(used[: folds or 1]):
        parents = np.array([name for row in rows for name in row.parents])
        sources = set(splits.stored_splits(store, manifest, parents))
        assert sources == ({f"fold {n + 1}" for n in range(folds) if n != k} or {"fit"})
    assert manifest.validation["responses"] == (300 if folds else manifest.training.splits["judge"])


def test_a_synthetic_row_is_labelled_for_its_own_trait_alone(text_item, monkeypatch):
    fitter, data = loaded(text_item("augmentation=ease", REAL_ENCODER))
    seen = []
    monkeypatch.setattr(fitter_module, "fit", lambda _, examples, *rest: seen.append(examples))
    fitter.fit(data)
    labels = seen[0].labels[len(data) :, :, 0]
    assert len(labels) and labels[:, :2].isnan().all() and labels[:, 2].isfinite().all()


@pytest.mark.parametrize("method", ["none", "auto", *LOCAL])
def test_on_random_labels_no_method_reports_a_kappa_above_chance(text_item, text_file, tmp_path, method):
    require(method)
    rng = random.Random(1)
    rows = [row | {"melting": int(rng.random() < 0.12)} for row in read_csv(text_file.with_name("train.csv"))]
    table = write_csv(tmp_path / "random.csv", rows)
    text_item = partial(text_item, *[REAL_ENCODER] * (method == "ease"))
    settings = [
        f"data={table}",
        "traits={melting: {levels: [0, 1]}}",
        "progression=[]",
        f"augmentation={method}",
        "folds=3",
    ]
    engine = train(text_item(*settings, "training.epochs=2"), Store(tmp_path)).manifest.validation["traits"]["melting"][
        "engine"
    ]
    assert engine["n"] == 300
    assert engine["kappa"] < 2.5 / 300**0.5  # the standard error of kappa at chance is at most 1 / sqrt(n)


def test_auto_keeps_a_remedy_only_when_it_wins_by_more_than_noise(text_item, monkeypatch):
    fitter, data = loaded(text_item())
    truth, rng = data.first[:, 2], np.random.default_rng(0)
    noise = rng.normal(size=len(truth))

    def choice(strength):
        def predict(self, data, t, levels, method, folds):
            score = noise + truth * (strength if method == "ease" else 1) + 0.2 * rng.normal(size=len(truth))
            return np.stack([-score, score], axis=1)

        monkeypatch.setattr(augmenter.Augmenter, "_cross_validate", predict)
        return fitter.augmenter(data, "auto").record

    assert choice(1.02)["melting"]["method"] == "weighting"
    record = choice(3)
    assert list(record) == ["melting"] and record["melting"]["method"] == "ease"
    assert {"weighting", "smote", "ease"} == set(record["melting"]["comparison"])


def test_the_comparison_augments_only_from_outside_the_rows_that_it_scores(text_item, monkeypatch):
    fitter, data = loaded(text_item())
    given = []
    monkeypatch.setitem(augmenter.REMEDIES, "smote", lambda need, rng: given.append(set(need.ids)) or [])
    folds = np.arange(len(data)) % 3
    fitter.augmenter._cross_validate(data, 2, [1], "smote", folds)
    assert given == [set(data.ids[folds != fold]) for fold in range(3)]


def test_the_review_file_keeps_text_as_text_and_reads_back(text_item, tmp_path):
    rows = [
        Synthetic("ease", "melting", 1, ("-a|b", "007"), "=1+1\nmore"),
        Synthetic("smote", "melting", 0, ("a", "b"), mix=0.25),
    ]
    write_synthetic(text_item(), rows, str(tmp_path / "rows.csv"))
    cells = read_csv(tmp_path / "rows.csv")
    assert cells[0]["text"].startswith("'=")
    assert read_synthetic(text_item(), str(tmp_path / "rows.csv")) == rows
    with pytest.raises(SuremarkError, match="row 2: name the responses"):
        read_synthetic(text_item(), str(write_csv(tmp_path / "rows.csv", [cells[0] | {"parents": ""}])))


def test_a_missing_endpoint_or_wordnet_says_how_to_get_it(text_item, tmp_path, monkeypatch):
    with pytest.raises(SuremarkError, match="Name one in the item file"):
        augment(text_item(), "llm", str(tmp_path / "rows.csv"))
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(SuremarkError, match="wordnet-base"):
        wordnet.folder()
