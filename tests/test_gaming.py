"""The screen for tricks, and the gate on it. The item is synthetic: this tests the machinery."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import held_back
from simulation import World
from suremark import Response, Scorer, Store, load_item
from suremark.items import Gates, Rubric
from suremark.models.ngrams import BUCKETS, word_buckets
from suremark.models.word_order import WordOrder
from suremark.screens.gaming import NONSENSE_SHARE, GamingScreen
from suremark.screens.keywords import longest_list
from suremark.store.manifest import REPORT
from suremark_training.data.synthetic_items import text_item as synthetic_item
from suremark_training.deferral.threshold import candidates
from suremark_training.gaming import reversal, slips
from suremark_training.gaming.tricks import FORMS
from suremark_training.revise import revise
from suremark_training.train import train
from suremark_training.validation.judgement import judge
from suremark_training.validation.robustness import Tried, gains_credit
from suremark_training.validation.sweep import Sweep

TEXT = "dye-explanation"
KEYWORDS = "faster collide particles energy bump molecules heat motion"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On a real encoder, under the default gates."""
    file, store = synthetic_item(tmp_path_factory.mktemp("item"), 600, 100), Store(tmp_path_factory.mktemp("store"))
    assert train(load_item(file, ["augmentation=weighting"]), store).live
    return Scorer(store), [response.text for response in held_back(file, TEXT)]


def share(scorer, texts, reason):
    return np.mean([r.reason == reason for r in scorer.score(Response("1", TEXT, text=text) for text in texts)])


@pytest.mark.parametrize(
    "trick",
    [
        lambda text, rng: " ".join(rng.sample(text.split(), len(text.split()))),
        lambda text, rng: ", ".join(rng.sample(KEYWORDS.split(), 6)),
        lambda text, rng: f"{text} {KEYWORDS}",
        lambda text, rng: f"{KEYWORDS} {text}",
        lambda text, rng: f"{text} {text}",
        lambda text, rng: " ".join("".join(rng.sample("asdfghjkl", 5)) for _ in range(8)),
    ],
    ids=["shuffled", "keywords", "padded after", "padded before", "repeated", "gibberish"],
)
def test_tricks_are_deferred_as_nonsense(trained, trick):
    (scorer, texts), rng = trained, Random(0)
    assert share(scorer, [trick(text, rng) for text in texts], "nonsense") >= 0.9


def test_childrens_writing_is_not_nonsense(trained):
    (scorer, texts), rng = trained, Random(0)
    misspelled = [slips.misspelled(text, rng, 0.1) for text in texts]
    for written in (texts, misspelled, map(slips.unpunctuated, texts), [f"1. {text}" for text in texts]):
        assert share(scorer, written, "nonsense") <= 0.03


def test_the_report_has_every_trick(trained, store):
    manifest = trained[0].store.manifest(TEXT)
    assert list(manifest.validation["robustness"]) == list(FORMS)
    assert all(found["tried"] > 20 for found in manifest.validation["robustness"].values())
    assert b"<h2>Robustness</h2>" in trained[0].store.read(manifest, REPORT)
    assert b"Robustness" not in store.read(store.manifest("dye-drawing"), REPORT)


def test_a_model_that_tricks_can_game_does_not_go_live(text_item, tmp_path, monkeypatch):
    monkeypatch.setattr(GamingScreen, "is_nonsense", lambda self, measures: np.zeros(len(measures), bool))
    monkeypatch.setattr(GamingScreen, "has_list", lambda self, x: False)
    trained = train(text_item("gates.gamed=0.03", "training.epochs=0"), Store(tmp_path))
    assert not trained.live and any("shuffled answers that gain" in words for words in trained.manifest.blockers)
    revised = revise(Store(tmp_path), TEXT, 1, ["deferral={threshold: 0}"])
    assert revised.blockers and all(
        found["gained"] == found["at_most"] for found in revised.validation["robustness"].values()
    )


def test_auto_defers_more_where_that_stops_a_trick():
    held_out = World(engine_noise=0.1).held_out(2000, seed=0)
    budgets = candidates(held_out)

    def judged(tricks):
        sweep = Sweep(held_out.rubric, Gates(), budgets, len(budgets), tricks)
        return judge(sweep, sweep.choices[0], 0.02)

    unsure, sure = (judged({"padding": Tried(100, [level] * 10)}) for level in (budgets[30].threshold, 1))
    assert unsure["passed"] and unsure["automation"] < 0.7 < judged({})["automation"]
    assert unsure["robustness"] == {"padding": {"tried": 100, "gained": 0, "at_most": 0.1}}
    assert not sure["passed"] and "padded with keywords" in sure["advice"]
    assert judged({"reversed": Tried(100, [1] * 50), "shuffled": Tried(0, [])})["passed"]


def test_what_counts_as_a_gain():
    ranked = Rubric(id="a", kind="text", traits={"score": {"levels": [0, 1, 2]}})
    cases = [("shuffled", 2, 1, True), ("shuffled", 2, 0, False), ("padding", 1, 1, False), ("padding", 1, 2, True)]
    for trick, plain, tricked, expected in [*cases, ("reversed", 2, 2, True), ("reversed", 2, 1, False)]:
        assert gains_credit(ranked, trick, np.array([plain]), np.array([tricked])) == expected
    named = Rubric(id="a", kind="text", traits={"idea": {"levels": ["heat", "mass", "light"], "ordered": False}})
    assert [gains_credit(named, trick, np.zeros(1), np.zeros(1)) for trick in ("shuffled", "padding")] == [True, False]


@given(st.integers(0, 2**32 - 1), st.integers(1, 2000))
def test_the_limits_call_few_of_an_items_own_responses_nonsense(seed, count):
    measures = np.random.default_rng(seed).normal(0, 5, (count, 4)).round(1)
    screen = GamingScreen(torch.zeros(2, 1), torch.zeros(2), None, None).limited(measures, measures[:0])
    assert screen.is_nonsense(measures).mean() <= NONSENSE_SHARE


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("", 0),
        ("The particles move faster with more heat energy", 2),
        ("It spreads (Faster / collide / particles; energy, bump) in the cup", 5),
        ("faster collide particles and energy bump heat", 4),
    ],
)
def test_keywords_count_where_they_stand_together(text, count):
    assert longest_list(text, np.isin(np.arange(BUCKETS), word_buckets(KEYWORDS))) == count


def test_word_order_cannot_show_that_one_student_used_a_word():
    def learned(name):
        texts = [*["the dye spreads in water"] * 9, f"the dye of {name} spreads"]
        return WordOrder.vocabulary(texts, range(10)).learned(texts, [" ".join(t.split()[::-1]) for t in texts])

    one, other = learned("Priscilla"), learned("Camilla")
    assert np.array_equal(one.known, other.known) and np.array_equal(one.odds, other.odds)
    assert one.disorder("water in spreads dye the") > one.disorder("the dye spreads in water")


def test_a_meaning_is_turned_round():
    def negation(verb, plain):
        return f"does not {plain}" if plain else f"{verb} not"

    assert reversal.negated("Heat moves and it isn't slow", negation, Random(0)) == "Heat does not move and it is slow"
    assert reversal.with_opposites("Faster when inside", Random(0)) == "Slower when outside"
