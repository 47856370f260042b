from pathlib import Path

import pytest

from suremark import SuremarkError, load_item

BASIC = "id: a\nkind: text\ndata: t.csv\ntraits:\n  score: {levels: [No, Yes]}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "item.yaml").write_text(text)
        return load_item(tmp_path / "item.yaml", overrides)

    return load


def test_levels_stay_as_typed_and_paths_follow_the_file(load, tmp_path):
    item = load(BASIC + "  other: {levels: [00, 01], ordered: false}\n")
    assert item.levels == {"score": ["No", "Yes"], "other": ["00", "01"]}
    assert not item.traits["other"].ordered
    assert [table.path for table in item.data] == [str(tmp_path / "t.csv")]
    assert item.deferral.auto and load(BASIC + "deferral: Auto").deferral == item.deferral


def test_set_overrides_nested_keys_and_replaces_the_policy(load):
    item = load(BASIC + "deferral: {budget: 0.1}\n", "deferral.threshold=0.8", "traits.score.levels=[a, b, c]")
    assert (item.deferral.budget, item.deferral.threshold, item.levels["score"]) == (None, 0.8, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("id=../up", "id: use up to 100 letters"),
        ("kind=video", "kind: Input should be"),
        ("backbon=x", "backbon: there is no such key"),
        ("deferral={budget: 0.2, threshold: 0.5}", "exactly one"),
        ("deferral.budget=25", "deferral.budget"),
        ("traits.score.levels=[a, A]", "distinct"),
        ("traits.confidence.levels=[0, 1]", "'confidence' has the name of another column"),
        ("traits.score_suggested.levels=[0, 1]", "has the name of another column"),
        ("traits.Text.levels=[0, 1]", "has the name of another column"),
        ("progression=[{level: 1, when: {score: Maybe}}]", "unknown trait or level"),
        ("starter=a.png", "only for items of kind drawing"),
        ("llm={url: 'https://me:secret@host/v1', model: m}", "llm.url"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(load, override, cause):
    with pytest.raises(SuremarkError, match=f"item.yaml: .*{cause}"):
        load(BASIC, override)


@pytest.mark.parametrize("text", ["", "- a", "id: [", "id: a", pytest.param("id: " + "[" * 600, id="nested")])
def test_a_file_that_is_no_item_is_refused(load, text):
    with pytest.raises(SuremarkError, match=r"item\.yaml"):
        load(text)


def test_the_cart_example_maps_categories_to_a_progression():
    item = load_item(Path(__file__).parents[1] / "examples/cart/item.yaml")
    none = dict.fromkeys(item.traits, "0")
    assert len(none) == 11
    assert item.progression_level(none) == "0"
    assert item.progression_level(none | {"like_charges": "1"}) == "1"
    assert item.progression_level(none | {"energy_and_force": "1"}) == "3"
    assert item.progression_level(none | {"energy_and_force": "1", "wrong_law": "1"}) == "2"
