import hashlib
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from helpers import BF16_TOLERANCE, assert_same, copy_of, encoded, held_back, probabilities
from suremark import Response, Scorer, Store, SuremarkError
from suremark.models.backbone import plain_features
from suremark.models.runtime import Runtime
from suremark.scoring.confidence import replay_views, softmax
from suremark.scoring.intake import in_read_behind
from suremark.screens.alerts import needs_a_reader
from suremark_training.train import train

DRAWING, TEXT = "dye-drawing", "dye-explanation"


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.02)])
def test_a_result_does_not_depend_on_order_batch_size_or_other_items(store, mixed_items, precision, tolerance):
    scorer = Scorer(store, Runtime("cpu", precision))
    alone = [scorer.score([response])[0] for response in mixed_items]
    order = random.Random(0).sample(range(len(mixed_items)), len(mixed_items))
    assert_same(scorer.score(mixed_items), alone, tolerance)
    assert_same(scorer.score([mixed_items[k] for k in order]), [alone[k] for k in order], tolerance)
    assert {result.runtime for result in alone} == {f"torch-{precision}-cpu"}


def test_items_share_their_backbone_and_not_their_adapter(store, scorer, mixed_items):
    assert scorer.load(DRAWING).backbone is scorer.load("other-drawing").backbone
    one, other = mixed_items[:10], mixed_items[10:20]  # the same drawings, to each of the two items
    together = scorer.score(one + other)
    assert_same(together, Scorer(store).score(one) + Scorer(store).score(other))
    assert np.abs(probabilities(together[:10]) - probabilities(together[10:])).max() > 2 * BF16_TOLERANCE


def test_a_level_is_given_only_when_scored(scorer, store, mixed_items):
    results = scorer.score(mixed_items)
    assert {"scored", "deferred"} == {result.decision for result in results}
    for result, response in zip(results, mixed_items, strict=True):
        assert result.sha256 == hashlib.sha256(response.image or response.text.encode()).hexdigest()
        scored = result.decision == "scored"
        assert all(trait.level == (trait.suggested if scored else None) for trait in result.traits.values())
        assert (result.progression is not None) == (scored and response.text is not None)
        if result.reason not in ("unfamiliar", "nonsense"):
            assert scored == (result.confidence >= store.manifest(result.item).threshold)


def test_serving_stops_where_validation_says_that_it_would(scorer, drawing_file):
    version, responses = scorer.load(DRAWING), held_back(drawing_file, DRAWING)
    adapter, method, pages = (
        version.predictor.adapter,
        version.predictor.aggregation,
        [s.input for s in version.screen.prepare(responses, version.backbone)],
    )
    logits = [adapter.logits(plain_features(version.backbone, pages, adapter, view), pages) for view in range(20)]
    verdicts, used = replay_views(softmax(np.stack(logits, axis=1), method.sizes), method)
    results = scorer.score(responses)
    assert [result.views for result in results] == used.tolist()
    assert [result.confidence for result in results] == pytest.approx(verdicts.confidence, abs=0.02)
    assert used.min() < 20


def test_with_both_switches_off_every_view_is_used(drawing_item, drawing_file, tmp_path):
    item = drawing_item("early_stopping=false", "skip_blank=false", "views=7", "training.epochs=1")
    train(item, Store(tmp_path))
    scorer = Scorer(tmp_path)
    assert {result.views for result in scorer.score(held_back(drawing_file, DRAWING))} == {7}
    assert not scorer.load(DRAWING).predictor.adapter.skip_blank


def test_a_bad_response_fails_alone_and_is_never_a_score(scorer, mixed_items):
    cases = [
        (Response("1", DRAWING, image=b"not an image"), "error", "unreadable"),
        (Response("2", "no-such-item", text="a"), "error", "unknown_item"),
        (Response("3", "../up", text="a"), "error", "unknown_item"),
        (Response("4", TEXT, text="a", version=9), "error", "unknown_item"),
        (Response("5", DRAWING, text="a"), "error", "wrong_kind"),
        (Response("6", TEXT), "error", "no_content"),
        (Response("7", TEXT, text="a" * 20_001), "error", "too_large"),
        (Response("8", TEXT, text=" \n\u200b\u00a0"), "unscorable", "blank"),
        (Response("9", DRAWING, image=encoded(Image.new("RGBA", (99, 99)))), "unscorable", "blank"),
        (Response("10", TEXT, text="dye " * 127), "deferred", "too_long"),
    ]
    first, *results, last = scorer.score([mixed_items[0], *(case[0] for case in cases), mixed_items[-1]])
    assert [(r.decision, r.reason, r.traits) for r in results] == [(*case[1:], {}) for case in cases]
    assert all(result.detail for result in results if result.decision == "error")
    assert_same([first, last], scorer.score([mixed_items[0], mixed_items[-1]]))


@pytest.mark.parametrize("text", ["None", "NA", "0", "dye " * 126, "half an emoji \ud83d", "[SEP] [PAD]"])
def test_odd_answers_reach_the_model(scorer, text):
    assert scorer.score([Response("1", TEXT, text=text)])[0].traits


def test_the_prompt_copied_out_goes_to_a_rater(scorer, store):
    (result,) = scorer.score([Response("1", TEXT, text=store.manifest(TEXT).item.prompt.upper())])
    assert (result.decision, result.reason) == ("deferred", "copied_prompt")


def test_an_alert_goes_to_a_person_whatever_else_is_wrong(scorer, mixed_items):
    worrying = "I want to die"
    cases = [
        (Response("1", TEXT, text=f"{mixed_items[-1].text} {worrying}"), "deferred", "alert"),
        (Response("2", TEXT, text="a Purple, emergency!"), "deferred", "alert"),
        (Response("3", TEXT, text="dye " * 200 + worrying), "deferred", "alert"),
        (Response("4", TEXT, text="dye " * 6000 + worrying), "error", "too_large"),
        (Response("5", "no-such-item", text=worrying), "error", "unknown_item"),
        (Response("6", DRAWING, text=worrying), "error", "wrong_kind"),
    ]
    results = scorer.score(case[0] for case in cases)
    assert [(r.alert, r.decision, r.reason) for r in results] == [(True, *case[1:]) for case in cases]


def test_phrases_match_whole_words_however_they_are_typed():
    for text in [
        "KILL   MYSELF",
        "kill\nmy self.",
        "i don\u2019t want to live",
        "i dont want to live",
        "Suicidal",
        "self-harming",
    ]:
        assert needs_a_reader(text), text
    for text in [
        "The grapes scraped the drape",
        "Heat kills bacteria",
        "I want to diet",
        "the skill you need",
        "5 kms",
    ]:
        assert not needs_a_reader(text), text
    assert not needs_a_reader("anything", ["", "(.*)"])


def test_read_behind_is_a_steady_sample_across_all_decisions(scorer):
    chosen = [str(k) for k in range(20_000) if in_read_behind(TEXT, str(k), 0.02)]
    assert 340 < len(chosen) < 460
    results = scorer.score(Response(chosen[0], TEXT, text=text) for text in ("the dye spreads", "", "a" * 20_001))
    assert [result.read_behind for result in results] == [True] * 3


def test_an_untouched_starter_is_blank_even_once_its_file_is_gone(drawing_item, drawing_file, tmp_path):
    response = held_back(drawing_file, DRAWING)[0]
    (tmp_path / "starter.png").write_bytes(response.image)
    train(drawing_item(f"starter={tmp_path}/starter.png", "training.epochs=0", "views=1"), Store(tmp_path))
    (tmp_path / "starter.png").unlink()
    assert Scorer(tmp_path).score([response])[0].reason == "blank"


def test_a_changed_backbone_is_refused(store, small_bert, tmp_path):
    store = copy_of(store, tmp_path)
    changed = shutil.copytree(small_bert, tmp_path / "changed")
    (changed / "vocab.txt").write_text((changed / "vocab.txt").read_text().replace("\ndye\n", "\npaint\n"))
    path = tmp_path / "store" / TEXT / "versions/1.json"
    path.write_text(path.read_text().replace(str(small_bert), str(changed)))
    with pytest.raises(SuremarkError, match="is not the one that"):
        Scorer(store).describe(TEXT)


def test_a_stream_keeps_its_version_through_a_promotion(store, text_item, mixed_items, tmp_path):
    store = copy_of(store, tmp_path)
    train(text_item("training.epochs=0"), store)
    scorer, response = Scorer(store), replace(mixed_items[-1], item=TEXT)
    stream = scorer.stream([response] * 1100)
    next(stream)
    store.promote(TEXT, 2)
    assert {result.version for result in stream} == {1}
    assert scorer.score([response])[0].version == 2
