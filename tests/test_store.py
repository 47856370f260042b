from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from suremark import Store, SuremarkError, storage
from suremark.manifest import WEIGHTS

ITEM = "dye-drawing"


@pytest.fixture
def empty(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def publish(store, empty):
    manifest = store.manifest(ITEM)
    return lambda data=b"w", **changes: empty.publish(manifest.model_copy(update=changes), {WEIGHTS: data})


def test_rollback_undoes_promotions_one_at_a_time(empty, publish):
    for _ in range(3):
        publish()
    for version in (1, 3, 3, 2):
        empty.promote(ITEM, version)
    assert [empty.rollback(ITEM), empty.rollback(ITEM)] == [3, 1]
    with pytest.raises(SuremarkError, match="was live before"):
        empty.rollback(ITEM)
    assert [entry.version for entry in empty.history(ITEM)] == [1, 3, 2, 3, 1]


def test_a_failed_gate_needs_force_which_is_recorded(empty, publish):
    publish(blockers=["score: QWK is 0.5"])
    with pytest.raises(SuremarkError, match=r"no live version.*QWK is 0\.5.*promote dye-drawing 1 --force"):
        empty.manifest(ITEM)
    with pytest.raises(SuremarkError, match="--force"):
        empty.promote(ITEM, 1)
    empty.promote(ITEM, 1, force=True)
    assert empty.history(ITEM)[0].forced


def test_racing_publishers_each_get_a_number_of_their_own(empty, publish):
    with ThreadPoolExecutor(8) as pool:
        published = list(pool.map(publish, (bytes([k]) for k in range(16))))
    assert empty.versions(ITEM) == list(range(1, 17))
    assert [empty.read(empty.manifest(ITEM, m.version), WEIGHTS)[0] for m in published] == list(range(16))


def test_of_racing_first_promotions_exactly_one_wins(empty, publish):
    manifests = [publish() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda manifest: empty.promote_over(manifest, None), manifests))
    assert [m.version for m, live in zip(manifests, won, strict=True) if live] == [empty.live(ITEM)]


def test_an_interrupted_publish_shows_no_version(empty, publish, monkeypatch):
    create = storage.create

    def until_the_manifest(location, data):
        if location.endswith(".json"):
            raise KeyboardInterrupt
        create(location, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "create", until_the_manifest)
        publish()
    assert empty.items() == []
    assert publish().version == 1


def test_damage_and_newer_formats_are_refused(empty, publish):
    Path(empty.file_location(publish(), WEIGHTS)).write_bytes(b"x")
    with pytest.raises(SuremarkError, match="fails its checksum"):
        empty.promote(ITEM, 1)
    with pytest.raises(SuremarkError, match="newer Suremark"):
        empty.manifest(ITEM, publish(format=99).version)
    Path(empty.location, ITEM, "versions/1.json").write_text("{")
    with pytest.raises(SuremarkError, match="damaged"):
        empty.manifest(ITEM, 1)
