import getpass
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from suremark import Store, SuremarkError, files
from suremark.errors import Taken
from suremark.store.manifest import WEIGHTS

ITEM = "dye-drawing"


@pytest.fixture
def empty(root):
    return Store(f"{root}/store")


@pytest.fixture
def publish(store, empty):
    manifest = store.manifest(ITEM)

    def publish(data=b"w", **changes):
        return empty.publish(manifest.model_copy(update={"files": empty.add_files(ITEM, {WEIGHTS: data}), **changes}))

    return publish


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
    empty.promote(ITEM, 1, force=True, reason="a pilot")
    (entry,) = empty.history(ITEM)
    assert (entry.forced, entry.by, entry.reason) == (True, getpass.getuser(), "a pilot")
    assert datetime.now(UTC) - entry.at < timedelta(minutes=1)


def test_racing_publishers_each_get_a_number_of_their_own(empty, publish):
    with ThreadPoolExecutor(8) as pool:
        published = list(pool.map(publish, (bytes([k]) for k in range(16))))
    assert empty.versions(ITEM) == list(range(1, 17))
    assert [empty.read(empty.manifest(ITEM, m.version), WEIGHTS)[0] for m in published] == list(range(16))


def test_of_racing_first_promotions_exactly_one_wins(empty, publish):
    manifests = [publish() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(empty.go_live, manifests))
    assert [m.version for m, live in zip(manifests, won, strict=True) if live] == [empty.live(ITEM)]


def test_of_two_promotions_that_saw_the_same_live_version_one_is_refused(empty, publish, monkeypatch):
    for _ in range(3):
        publish()
    empty.promote(ITEM, 1)
    both_have_looked, create = threading.Barrier(2), files.create
    monkeypatch.setattr(files, "create", lambda *args: (both_have_looked.wait(10), create(*args)))
    with ThreadPoolExecutor(2) as pool:
        errors = {version: pool.submit(empty.promote, ITEM, version) for version in (2, 3)}
    (winner,) = [version for version, future in errors.items() if future.exception() is None]
    assert isinstance(errors[5 - winner].exception(), Taken)
    assert [entry.version for entry in empty.history(ITEM)] == [1, winner]


KILLED_AT_A_WRITE = """
import os, sys
from suremark import Store, files
source, writes, writing = Store(sys.argv[1]), iter(range(int(sys.argv[3]))), files.writing

def create(location, data):
    with writing(location, replace=False) as file:
        file.write(data)
        file.flush()
        if next(writes, None) is None:
            os.kill(os.getpid(), 9)

files.create = create
Store(sys.argv[2]).publish(source.manifest("dye-drawing"), lambda _: {"one": b"1", "two": b"2"})
"""


def test_a_trainer_killed_at_any_write_leaves_no_version(store, empty, publish):
    for writes in "012":
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_WRITE, store.location, empty.location, writes])
        assert done.returncode == -signal.SIGKILL and empty.items() == []
    assert publish().version == 1


def test_damage_and_newer_formats_are_refused(empty, publish):
    files.write(empty.file_location(publish(), WEIGHTS), b"x")
    with pytest.raises(SuremarkError, match="fails its checksum"):
        empty.promote(ITEM, 1)
    with pytest.raises(SuremarkError, match="newer Suremark"):
        empty.manifest(ITEM, publish(format=99).version)
    files.write(f"{empty.location}/{ITEM}/versions/1.json", b"{")
    with pytest.raises(SuremarkError, match="damaged"):
        empty.manifest(ITEM, 1)
