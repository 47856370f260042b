"""What earlier releases stored keeps opening, and what later ones store is refused with the right advice."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import copy_of, edited, suremark
from suremark import Response, Scorer, Store, SuremarkError
from suremark.errors import NeedsUpgrade
from suremark.models.runtime import Runtime
from suremark_services.router.catalog import Catalog
from suremark_training.train import train

FORMAT_1 = Path(__file__).parent / "formats/1"
DRAWING, TEXT = "dye-drawing", "dye-explanation"


def leaves(value):
    """Every value that is not a container, with the key that it stands under."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(inner) if isinstance(inner, dict | list) else [(key, inner)]


def test_versions_stored_in_format_1_give_their_recorded_scores():
    """Every later release must pass this, with these files as they are."""
    scorer = Scorer(FORMAT_1 / "store", Runtime("cpu", "fp32"))
    for case in json.loads((FORMAT_1 / "expected.json").read_text()):
        image = (FORMAT_1 / case["image"]).read_bytes() if "image" in case else None
        (result,) = scorer.score([Response(case["row"]["id"], case["row"]["item"], image, case.get("text"))])
        assert {name: result.row().get(name) for name in case["row"]} == pytest.approx(case["row"], abs=1e-3)
        manifest = scorer.store.manifest(result.item)
        assert all(scorer.store.read(manifest, name) for name in manifest.files)


@pytest.mark.parametrize("item", [DRAWING, TEXT])
def test_the_migration_from_format_1_loses_nothing(item):
    old = json.loads((FORMAT_1 / f"store/{item}/versions/1.json").read_text())
    manifest = Store(FORMAT_1 / "store").manifest(item)
    new = manifest.model_dump(mode="json")
    renamed = {"backbone_fingerprint": "fingerprint", "expected_deferral_rate": "deferral_rate"}
    renamed |= dict.fromkeys(old["checksums"], "sha256")
    new["policy"]["gates"] = vars(manifest.policy.gates)  # with its defaults
    lost = {(renamed.get(key, key), value) for key, value in leaves(old)} - set(leaves(new))
    assert lost == {("format", 1)} | ({("views", 20)} if item == TEXT else set())  # a text has one view
    assert all(sum(shares) == pytest.approx(1) for shares in manifest.expected.level_shares.values())


def test_a_format_1_store_is_listed_shown_and_added_to_without_being_changed(text_item, tmp_path):
    store = Store(shutil.copytree(FORMAT_1 / "store", tmp_path / "store"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*/*/*/*") if path.is_file()}
    assert suremark("models", "list", "--store", store.location).stdout.count("live") == 2
    shown = suremark("models", "show", TEXT, "--store", store.location).stdout
    assert "Version 1 is live" in shown and "final " not in shown.replace("final scores", "")  # it was not honest
    assert train(text_item("training.epochs=0"), store).manifest.comparison.version == 1
    store.promote(TEXT, 2)
    assert store.rollback(TEXT) == 1
    assert before == {path: path.read_bytes() for path in before}


def test_a_version_that_uses_no_new_key_stays_open_to_older_readers(store):
    """A key that is added to the manifest must not be written for an item that does not use it."""
    fields = json.loads(Path(store.location, DRAWING, "versions/1.json").read_text())
    assert {name: set(fields[name]) for name in ("item", "model", "policy")} == {
        "item": {"id", "kind", "traits", "prompt", "columns", "subgroups"},
        "model": {
            "backbone",
            "fingerprint",
            "cuts",
            "cut_margin",
            "by_distance",
            "views",
            "eta",
            "early_stopping",
            "skip_blank",
        },
        "policy": {"deferral", "gates", "alerts", "read_behind", "progression"},
    }


NEWER = {
    "format": lambda fields: fields.update(format=99),
    "top": lambda fields: fields.update(novelty=1),
    "policy": lambda fields: fields["policy"].update(novelty=1),
    "trait": lambda fields: fields["item"]["traits"]["motion"].update(novelty=1),
    "kind": lambda fields: fields["item"].update(kind="video"),
}


@pytest.mark.parametrize("change", NEWER)
def test_an_unknown_key_asks_for_an_upgrade_and_all_else_is_still_served(store, tmp_path, change, caplog):
    store = copy_of(store, tmp_path)
    running = Catalog().refreshed(store)
    edited(store, TEXT, NEWER[change], promote=True)
    with pytest.raises(NeedsUpgrade, match=r"version 2 was written by a newer Suremark .* Upgrade"):
        store.manifest(TEXT)

    assert running.refreshed(store).find(TEXT, None).version == 1
    assert "Upgrade" in caplog.text
    started_later = Catalog().refreshed(store)
    assert isinstance(started_later.find(TEXT, None), NeedsUpgrade)
    assert started_later.find(TEXT, 1).version == started_later.find(DRAWING, None).version == 1
    assert store.rollback(TEXT) == 1


def test_an_unknown_key_that_decides_nothing_is_kept_and_stops_nothing(store, tmp_path):
    store = copy_of(store, tmp_path)
    edited(store, TEXT, lambda fields: fields["training"].update(novelty=1) or fields["validation"].clear(), True)
    assert Catalog().refreshed(store).find(TEXT, None).training.novelty == 1


def test_damage_is_told_from_a_newer_release_and_hides_no_other_version(store, tmp_path):
    store = copy_of(store, tmp_path)
    edited(store, TEXT, lambda fields: fields.pop("model"))
    edited(store, TEXT, NEWER["top"])
    with pytest.raises(SuremarkError, match="damaged"):
        store.manifest(TEXT, 2)
    listed = suremark("models", "list", "--store", store.location).stdout
    assert all(words in listed for words in ("damaged", "needs an upgrade", "other-text"))
    Path(store.location, TEXT, "promotions/2.json").write_text('{"version": 1, "action": "novelty", "at": 0}')
    with pytest.raises(NeedsUpgrade):
        store.live(TEXT)
