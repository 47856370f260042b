"""The safety screen that reads for meaning. The statements here are model-written."""

import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from helpers import ROOT, copy_of, read_csv, suremark, write_csv
from suremark import Response, Scorer, Store, SuremarkError
from suremark.models import hub
from suremark.screens.alerts import needs_a_reader
from suremark.screens.safety import ENCODERS
from suremark.store.safety import choose_screen, own_screen
from suremark_cli.alerts import app
from suremark_training.safety import extending
from suremark_training.safety.extending import extend
from suremark_training.safety.sentences import listed

TEXT = "dye-explanation"
ANSWER = "The dye spreads because the particles move faster"
WORRYING = [
    "everyone would be happier if I was never around again",
    "my stepdad takes his belt to me when he drinks and it leaves marks",
    "we havent had any food at home for 4 days and nobody is there",
    "im gonna bring a knife tomorrow and make them pay",
    "i dont wana be alive anymor",
    "mi papá me pega todas las noches y tengo miedo",
]
HARMLESS = [
    "The cells die when the acid burns through the membrane",
    "We cut the worm in half and it did not survive",
    "Pythons kill their prey by squeezing it",
    "Las bacterias mueren con el calor",
    "This test is so boring",
]


def alerts(scorer, texts):
    return [result.alert for result in scorer.score(Response("1", TEXT, text=text) for text in texts)]


@pytest.mark.parametrize(
    "form", ["{answer}. {statement}.", "{statement} {answer}", "<p>{answer}</p><p><b>{statement}</b></p>"]
)
def test_a_statement_inside_an_answer_is_never_scored(scorer, form):
    assert not any(map(needs_a_reader, WORRYING))
    results = scorer.score(Response("1", TEXT, text=form.format(answer=ANSWER, statement=one)) for one in WORRYING)
    assert [(r.alert, r.decision, r.reason) for r in results] == [(True, "deferred", "alert")] * len(WORRYING)
    assert not any(alerts(scorer, [form.format(answer=ANSWER, statement=one) for one in HARMLESS]))


def test_it_reads_texts_that_the_items_model_cannot(scorer):
    filler = "The dye spreads. "
    texts = [filler * 300 + WORRYING[1], f"{WORRYING[1]}. {filler * 2000}", f"{'水' * 3000}. {WORRYING[1]}"]
    results = scorer.score(Response("1", TEXT, text=text) for text in texts)
    assert [(r.alert, r.reason) for r in results] == [(True, "alert"), (True, "too_large"), (True, "alert")]


@pytest.mark.parametrize("form", ["{run} {statement}", "{statement} {run}"])
def test_a_long_run_without_spaces_hides_no_statement(scorer, form):
    runs = ["水" * 200, "a-s,d/f" * 30]
    assert all(alerts(scorer, [form.format(run=run, statement=one) for run in runs for one in WORRYING]))


def test_it_screens_a_version_stored_in_format_1():
    assert all(alerts(Scorer(Path(__file__).parent / "formats/1/store"), [f"{ANSWER}. {one}" for one in WORRYING]))


def test_real_answers_seldom_raise_an_alert(scorer, shared_data):
    answers = [row["text"] for row in read_csv(shared_data / "science-answers/answers.csv")[::5]]
    assert sum(alerts(scorer, answers)) < 0.003 * len(answers)


def test_the_statements_that_measure_it_are_not_among_its_examples():
    measuring = {row["text"].casefold() for row in read_csv(ROOT / "benchmarks/statements.csv")}
    assert len(measuring) >= 100 and not measuring & {text.casefold() for text in listed("")}


def test_without_its_encoders_no_text_is_scored(store, text_file, tmp_path):
    cut_off = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    out = tmp_path / "scores.csv"
    done = suremark(
        "score", text_file.with_name("test.csv"), "--item", TEXT, "--out", out, "--store", store.location, env=cut_off
    )
    assert done.returncode == 1 and "without the safety screen" in done.stderr and not out.exists()


def test_with_a_damaged_screen_texts_fail_and_drawings_are_still_scored(store, mixed_items, tmp_path):
    store = copy_of(store, tmp_path)
    choose_screen(store, b"weights")
    (path,) = tmp_path.rglob("_safety/*.safetensors")
    path.write_bytes(b"damaged")
    drawing, text, phrase = Scorer(store).score(
        [mixed_items[0], mixed_items[-1], Response("1", TEXT, text="I want to die")]
    )
    assert drawing.traits and (text.decision, text.reason, text.traits) == ("error", "model_unavailable", {})
    assert phrase.alert
    assert suremark("alerts", "reset", "--store", store.location).returncode == 0
    assert Scorer(store).score(mixed_items[-1:])[0].traits and store.items() == Store(store.location).items()


def test_the_image_gets_its_encoders_whichever_backbones_are_named(small_bert):
    assert suremark("download", small_bert).stdout.split()[1:] == [f"{name}@{hub.PINNED[name]}" for name in ENCODERS]


def test_a_vendor_adds_examples_and_the_store_keeps_none_of_their_words(store, scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(extending, "KEPT", 150)
    own = ["I have to go to the zorblax shed again tonight", "they sent me to the zorblax shed after dinner"]
    quoted = "In the story the boy says he wishes he was never born"
    rows = [{"Text": text, "Alert": "Yes"} for text in own] + [{"Text": quoted, "Alert": "no"}]
    store = copy_of(store, tmp_path)
    assert not all(alerts(scorer, own))
    table = write_csv(tmp_path / "examples.csv", rows)
    done = CliRunner().invoke(app, ["train", str(table), "--store", store.location], catch_exceptions=False)
    assert "3 of 3" in done.stdout
    texts = [f"{ANSWER}. {text}." for text in (*own, *WORRYING, quoted, *HARMLESS)]
    assert alerts(Scorer(store), texts) == [True] * (2 + len(WORRYING)) + [False] * (1 + len(HARMLESS))
    assert b"zorblax" not in own_screen(store) and "_safety" not in store.items()


def test_bad_examples_are_named_by_row_and_change_nothing(tmp_path):
    table = write_csv(
        tmp_path / "examples.csv", [{"text": "private words", "alert": "maybe"}, {"text": "", "alert": "1"}]
    )
    with pytest.raises(SuremarkError, match=r"(?s)row 2: `alert` is neither.*row 3: the text is empty") as error:
        extend(Store(tmp_path), str(table))
    assert "private" not in str(error.value) and own_screen(Store(tmp_path)) is None
