"""When a replica counts as able to score."""

import shutil
from pathlib import Path

import pytest
import torch

from helpers import copy_of, edited, republish
from suremark import Response, Scorer, SuremarkError
from suremark.errors import Unreachable
from suremark.kinds import DRAWING
from suremark.models.runtime import Runtime
from suremark.store.manifest import WEIGHTS
from suremark_services.readiness import check_device, load_live

ITEMS = ("dye-drawing", "other-drawing")


def lose_backbone(store, item):
    edited(store, item, lambda fields: fields["model"].update(fingerprint="another"), promote=True)


def damage(store, item):
    Path(store.file_location(store.manifest(item), WEIGHTS)).write_bytes(b"")


def retire_unloadable(store, item):
    lose_backbone(store, item)
    store.retire(item)


@pytest.mark.parametrize(
    ("fault", "items", "takes_over", "joins"),
    [
        (lose_backbone, 1, False, True),
        (lose_backbone, 2, False, False),
        (damage, 1, True, True),  # no cluster could load it
        (damage, 2, False, False),
        (retire_unloadable, 2, True, True),
    ],
)
def test_a_new_deployment_must_load_all_that_any_could(store, tmp_path, fault, items, takes_over, joins):
    store = copy_of(store, tmp_path)
    for item in ITEMS[:items]:
        fault(store, item)
    loaded = load_live(Scorer(store), DRAWING)
    assert (loaded.can_serve(whole=True), loaded.can_serve(whole=False)) == (takes_over, joins)


def test_no_replica_starts_while_the_store_cannot_be_reached(store, monkeypatch):
    def unreachable():
        raise Unreachable("down")

    monkeypatch.setattr(store, "items", unreachable)
    assert not load_live(Scorer(store), DRAWING).can_serve(whole=False)


def test_the_health_check_uses_the_device():
    if not torch.cuda.is_available():
        with pytest.raises((RuntimeError, AssertionError)):
            check_device(Runtime("cuda", "fp32"))
    assert check_device(Runtime("cpu", "fp32")) is None


def test_a_scorer_notices_that_an_item_was_deleted_and_made_again(store, tmp_path):
    scorer = Scorer(store := copy_of(store, tmp_path))
    old = scorer.load(ITEMS[0]).manifest
    shutil.rmtree(Path(store.location, ITEMS[0]))
    store.promote(ITEMS[0], (new := republish(store, ITEMS[1], item=old.item)).version)
    assert scorer.load(ITEMS[0]).manifest.stamp == new.stamp != old.stamp
    with pytest.raises(SuremarkError, match="replaced"):
        scorer.load(ITEMS[0], 1, old.stamp)


def test_a_retired_item_comes_back_only_when_asked(store, tmp_path):
    store, item = copy_of(store, tmp_path), ITEMS[0]
    retrained = republish(store, item)
    store.retire(item, "the item leaked")
    assert Scorer(store).score([Response("1", item, image=b"")])[0].reason == "not_live"
    assert not store.go_live(retrained)
    assert store.rollback(item) == 1
    store.retire(item)
    assert store.go_live(retrained, replace=True)
    with pytest.raises(SuremarkError, match="Promote the one"):
        store.rollback(item)
