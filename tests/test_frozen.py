"""Training on a frozen backbone, which is the default. The items are synthetic: this tests the machinery."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from suremark import Store
from suremark.items import Item
from suremark.kinds import KINDS
from suremark.models import hub
from suremark.models.adapter import Adapter
from suremark.models.detectors import joined, padded, text_features
from suremark.models.encoder import Encoder
from suremark.models.families import hub_reference
from suremark.models.runtime import Runtime
from suremark.models.vit import Vit
from suremark.store.manifest import REPORT, LearningCurve
from suremark_cli.display import print_version
from suremark_training.data import splits
from suremark_training.data.dataset import load_dataset
from suremark_training.data.tables import read_tables
from suremark_training.fitting.curve import half_of, learning_curve
from suremark_training.fitting.detectors import fit_detectors
from suremark_training.fitting.fitter import Fitter
from suremark_training.fitting.loss import RubricLoss, Scale
from suremark_training.gaming.decoys import Decoys
from suremark_training.gaming.lessons import Lessons
from suremark_training.train import split, train

CPU, FROZEN = Runtime("cpu", "fp32"), "training.epochs=0"


@pytest.mark.parametrize(
    ("keys", "epochs", "views"),
    [
        ({}, 0, 8),
        ({"views": 20}, 0, 20),
        ({"backbone": "timm/vit_base_patch16_clip_224.openai@abc"}, 0, 8),
        ({"backbone": "/models/vit_base_patch16_clip_224.openai"}, 0, 8),
        ({"training": {"learning_rate": 3e-4}}, 8, 20),
        ({"backbone": "vit_base_patch16_224.augreg2_in21k_ft_in1k"}, 8, 20),
        ({"backbone": "vit_base_patch16_224.augreg2_in21k_ft_in1k", "training": {"epochs": 0}}, 0, 8),
    ],
)
def test_only_the_default_backbone_stays_frozen_unasked(keys, epochs, views):
    item = Item(id="a", kind="drawing", data="t.csv", traits={"score": {"levels": [0, 1]}}, **keys)
    assert (item.hyperparameters.epochs, item.views) == (epochs, views)


def test_the_default_backbones_are_pinned():
    assert {hub_reference(kind.family, kind.default_backbone) for kind in KINDS.values()} <= hub.PINNED.keys()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 99))
def test_neither_padding_nor_further_detectors_change_a_texts_features(lengths, seed):
    torch.manual_seed(seed)
    states = [torch.randn(length, 6) for length in lengths]
    some, more = ({"weight": torch.randn(count, 6), "bias": torch.randn(count)} for count in (3, 2))
    together = text_features(*padded(states, CPU), joined(some, more))
    for own, found in zip(states, together, strict=True):
        fired = torch.nn.functional.gelu(
            torch.nn.functional.rms_norm(own, [6], eps=1e-6) @ some["weight"].T + some["bias"]
        )
        torch.testing.assert_close(found[:12], torch.cat([own.mean(0), own.amax(0)]))
        torch.testing.assert_close(found[12:18].view(3, 2).T, torch.stack([fired.mean(0), fired.amax(0)]))


def test_detectors_find_an_idea_that_pooling_hides():
    """One token of twelve decides the level, by whether two of its values agree in sign."""
    torch.manual_seed(0)
    levels, states = torch.arange(1200) % 2, torch.randn(1200, 12, 32) * torch.tensor([0.1, 0.1, *[1] * 30])
    signs = torch.randint(2, [1200]) * 2.0 - 1
    states[:, 5, 0], states[:, 5, 1] = 2 * signs, 2 * signs * (2 * levels - 1)
    labels = torch.stack([levels, torch.full([1200], torch.nan)], dim=1)[:1000, None]
    trained = fit_detectors([*states[:1000]], RubricLoss(labels, [Scale(2, True)], 1), 2, 2, CPU)
    features = text_features(*padded([*states[1000:]], CPU), trained.detectors)
    assert (Adapter(head=trained.head(64)).logits(features, []).argmax(1) == levels[1000:]).float().mean() > 0.95


@pytest.mark.parametrize(("kind", "family", "views"), [("drawing", Vit, 8), ("text", Encoder, 1)])
@pytest.mark.usefixtures("without_tricks")
def test_all_folds_share_one_reading_and_the_curve_is_reported(
    kind, family, views, request, tmp_path, monkeypatch, capsys
):
    read, states = Counter(), family.states

    def counted(self, inputs, adapter, view):
        read.update((x.text, x.identity, view) for x in inputs)
        return states(self, inputs, adapter, view)

    def elsewhere(*_):
        pytest.fail("the folds were sent away, where each would read the responses again")

    monkeypatch.setattr(family, "states", counted)
    store, item = Store(tmp_path), request.getfixturevalue(f"{kind}_item")(FROZEN, "folds=2")
    manifest = train(item, store, fit_elsewhere=elsewhere).manifest
    assert set(read.values()) == {1} and {view for _, _, view in read} == set(range(views))

    curve, rows = manifest.training.learning_curve, manifest.validation["responses"]
    assert curve.rows == [pytest.approx(rows / 4, rel=0.25), rows / 2]
    engine = np.mean([trait["engine"]["qwk"] for trait in manifest.validation["traits"].values()])
    assert curve.agreement[1] == pytest.approx(engine, abs=0.05) and engine > 0.3
    print_version(manifest, store)
    assert curve.advice in capsys.readouterr().out and b"More labels" in store.read(manifest, REPORT)


def test_a_model_learns_tricks_from_its_own_rows_alone_and_they_change_no_level(text_item, monkeypatch):
    item = text_item(FROZEN, "folds=3")
    fitter = Fitter(item)
    data = load_dataset(item, read_tables(item), fitter.backbone)
    sets = [part.fit for part in splits.parts(split(item, data))]
    # A decoy is now one of the answers that it was made from, marked so as to be known again.
    for sort in ("nonsense", "reversed", "honest"):
        monkeypatch.setattr(Decoys, sort, lambda self, count: [f"{text} ." for text in self._material.texts[:count]])
    lessons, plain = Lessons(item, data, sets, fitter.backbone, seed=0), fitter.fit(data[sets[0]]).checkpoints[-1]

    read, states = [], Encoder.states
    monkeypatch.setattr(
        Encoder, "states", lambda self, inputs, *rest: read.extend(inputs) or states(self, inputs, *rest)
    )
    taught, _ = lessons.taught(plain, sets[0])
    assert len(read) > 2 * len(sets[0]) and {x.identity for x in read} == {x.identity for x in data.inputs[sets[0]]}
    inputs = list(data.inputs[:20])
    before, after = (
        one.logits(fitter.backbone.features(inputs, [one] * 20, [0] * 20), inputs) for one in (plain, taught)
    )
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rows", [300, 6000])
def test_an_item_of_any_size_ships_a_model_of_all_its_rows(rows):
    labels, groups = np.arange(rows)[:, None] % 3.0, np.arange(rows) // 2
    parts = splits.parts(splits.assign(labels, groups, np.ones(rows, bool), splits.default_folds(rows), seed=0))
    for role in ("fit", "judge"):
        assert len(np.unique(np.concatenate([getattr(part, role) for part in parts]))) == rows


def test_the_curve_agrees_with_scikit_learn_and_halves_keep_students_whole():
    rng, groups = np.random.default_rng(0), np.arange(900) // 3
    human = rng.integers(4, size=(900, 1)).astype(float)
    engines = [np.where(rng.random((900, 1)) < wrong, rng.integers(4, size=(900, 1)), human) for wrong in (0.5, 0.2)]
    human[:50] = np.nan
    curve = learning_curve([360, 720], engines, human, groups, [Scale(4, True)])
    expected = [cohen_kappa_score(human[50:, 0], engine[50:, 0], weights="quadratic") for engine in engines]
    assert curve.agreement == pytest.approx(expected)
    assert 0.15 < curve.gain_interval[0] < expected[1] - expected[0] < curve.gain_interval[1]
    assert Counter(Counter(groups[half_of(np.arange(900), groups, seed=0)]).values()) == {3: 150}


def test_a_gain_that_could_be_chance_promises_nothing():
    def advice(low):
        return LearningCurve(rows=[500, 1000], statistic="QWK", agreement=[0.7, 0.75], gain_interval=[low, 0.08]).advice

    assert "from 500 to 1,000" in advice(0.02) and "would add roughly 0.03" in advice(0.02)
    assert "could be chance" in advice(-0.01) and "roughly" not in advice(-0.01)
