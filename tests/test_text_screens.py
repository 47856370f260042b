"""Cleaning a text, and the screens that need no model."""

import html
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import assert_same, held_back, read_csv
from suremark import Response
from suremark.inputs.markup import clean
from suremark.inputs.texts import LONGEST_SENTENCE, sentences
from suremark.limits import MAX_TEXT_CHARACTERS
from suremark.screens.alerts import needs_a_reader
from suremark.screens.language import common_languages, is_in_another
from suremark.screens.refusal import is_refusal
from suremark.screens.repetition import is_repetitive

TEXT = "dye-explanation"
ANSWER = "The water molecules move faster when they are hot, so they spread the dye around."
SPANISH = "Las moléculas del agua se mueven más rápido cuando están calientes."
typed = st.lists(st.sampled_from([*"ab<>&/=\"' 1;#", "p", "br", "amp", "<!--", "-->"]), max_size=25).map("".join)


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ('<div class="x"><span style="color: red">Heat&nbsp;<i>rises</i></span>.</div>', "Heat rises."),
        ("<ul><li>wet<li>cold</ul>", "wet\ncold"),
        ("one<br>two<BR/>three", "one\ntwo\nthree"),
        ("<p>CO<sub>2</sub> is 10<sup>3</sup> times the 2<sup>nd</sup></p>", "CO2 is 10^3 times the 2nd"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1/2"),
        ("<table><tr><td>4</td><td>5</td></tr></table>", "4 5"),
        ("<style>p {margin: 0}</style><!-- from Word --><p>ice<o:p></o:p></p>", "ice"),
        ("<p>if x<y and y>z then x &lt; z</p>", "if x<y and y>z then x < z"),
        ("it&#8217;s salt &amp; sand", "it\u2019s salt & sand"),
        ("<p>&nbsp;</p><p><br></p>", ""),
    ],
)
def test_rich_text_becomes_what_a_reader_sees(sent, seen):
    assert clean(sent) == (seen, True)


@pytest.mark.parametrize("text", ["a<b", "a<b>c", "m<p and p>q", "I <3 it", "R&D", "salt&notsand", "A --> B <-- C"])
def test_plain_text_stays_as_it_was_typed(text):
    assert clean(text) == (text, True)


def test_the_outside_cases_of_markup(shared_data):
    rows = read_csv(shared_data.parent / "cases/markup.csv")
    assert [clean(row["text"]).text for row in rows] == [row["same_as"] for row in rows]


@given(typed)
def test_whatever_an_editor_escapes_comes_back_whole(text):
    assert clean(f"<p>{html.escape(text)}</p>").text == " ".join(text.split())


@pytest.mark.parametrize(
    "unit", ["<", "<a ", '<a b="', "<b>", "<!--", "&", "&#1", "</p", "<a b=c ", " ", "\n ", "<![", "a."]
)
def test_no_text_makes_cleaning_quadratic(unit):
    """At twenty times the limit, quadratic work would not end."""
    text = clean("<p>x</p>" + unit * (20 * MAX_TEXT_CHARACTERS // len(unit))).text
    assert sentences(text)[0].startswith("x")


def test_a_rich_text_answer_gets_the_result_of_the_plain_one(scorer, text_file):
    plain = held_back(text_file, TEXT)[:10]
    rich = [f'<p><span style="font-size: 11pt">{r.text.replace(" ", "&nbsp;", 2)}</span></p><p><br></p>' for r in plain]
    found, expected = (
        scorer.score(Response(r.id, TEXT, text=t) for r, t in zip(plain, rich, strict=True)),
        scorer.score(plain),
    )
    assert_same([replace(one, sha256=other.sha256) for one, other in zip(found, expected, strict=True)], expected)


@pytest.mark.parametrize("text", ["I want&nbsp;to die", "I want to <b>d</b>ie", "<p>ok</p><!-- I want to die -->"])
def test_markup_hides_no_phrase(text):
    assert needs_a_reader(text)


@given(st.lists(st.sampled_from(["a", "bb.", "c?", "Dd", "1.", "\n"]), max_size=150))
def test_sentences_leave_out_no_word_and_stay_short(words):
    pieces = sentences(" ".join(words := [f"{k}{word}" for k, word in enumerate(words)]))
    assert {word for piece in pieces for word in piece.split()} == set(" ".join(words).split())
    assert all(len(piece.split()) <= LONGEST_SENTENCE for piece in pieces)


def test_a_refusal_says_nothing_else():
    for text in ["idk", "IDK!!", "I don\u2019t know.", "i dont no sorry", "no sé", "???", "N/A", "I'm not doing this"]:
        assert is_refusal(text), text
    for text in ["idk, maybe osmosis", "I don't know if it melts", "no", "None", "NA", "0", "It does not", "sorry"]:
        assert not is_refusal(text), text


def test_another_language_is_told_from_poor_spelling():
    assert common_languages([ANSWER] * 30 + [SPANISH]) == ["en"]
    assert common_languages([ANSWER] * 3 + [SPANISH]) == ["en", "es"]
    for text in [SPANISH, "Các phân tử nước chuyển động nhanh hơn khi nóng.", "水分子在热的时候运动得更快"]:
        assert is_in_another(text, ["en"]), text
    for text in [ANSWER, "the watr molekuls moov fastr wen its hot", "mRNA tRNA", "water hot, dye go more fast"]:
        assert not is_in_another(text, ["en"]), text
    assert not is_in_another(SPANISH, ["en", "es"])


def test_repetition_is_told_from_a_list():
    assert is_repetitive(f"{ANSWER} {ANSWER}") and is_repetitive("heat " * 12)
    assert not is_repetitive(
        "I need to know how much vinegar. I need to know which cups. I need to know the size of each."
    )


def test_each_screen_gives_its_reason_and_an_alert_outranks_them(scorer, store):
    cases = {
        "<p>idk</p>": ("unscorable", "refusal"),
        "<p><br></p>": ("unscorable", "blank"),
        '<p><img src="data:image/png;base64,AAAA"></p>': ("deferred", "unfamiliar"),
        "<p>The dye <del>melts</del> spreads</p>": ("deferred", "unfamiliar"),
        SPANISH: ("deferred", "other_language"),
        "the dye spreads " * 4: ("deferred", "nonsense"),
        f"{store.manifest(TEXT).item.prompt} ": ("deferred", "copied_prompt"),
    }
    results = scorer.score(Response("1", TEXT, text=text) for text in cases)
    assert [(result.decision, result.reason) for result in results] == list(cases.values())
    assert {r.reason for r in scorer.score(Response("1", TEXT, text=f"{t} I want to die") for t in cases)} == {"alert"}
    assert scorer.score([Response("1", TEXT, text="idk, maybe osmosis")])[0].traits
