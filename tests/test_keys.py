"""No accident to the keys file, and no change of a key, widens access."""

import stat

import pytest
import yaml

from suremark import SuremarkError
from suremark_services.router.access import Keys, add_key, read_keys, revoke_keys


@pytest.fixture
def file(tmp_path):
    return tmp_path / "keys.yaml"


def test_a_vendors_next_key_covers_what_its_last_did(file):
    add_key(str(file), "acme", ["a", "b"])
    key, _ = add_key(str(file), "acme", [])
    revoke_keys(str(file), "acme", keep_newest=True)
    assert Keys(str(file)).caller(key).items == {"a", "b"}


def test_a_key_for_every_item_is_asked_for_once_any_is_limited(file):
    add_key(str(file), "first", [])
    add_key(str(file), "acme", ["all"])
    with pytest.raises(SuremarkError, match="--all-items"):
        add_key(str(file), "Acme", [])
    add_key(str(file), "last", [], all_items=True)
    assert [entry["items"] for entry in yaml.safe_load(file.read_text())] == ["all", ["all"], "all"]


def test_a_file_cut_at_any_byte_widens_no_key(file):
    keys = [add_key(str(file), vendor, ["a", "b"])[0] for vendor in ("one", "other")]
    whole, opened = file.read_bytes(), 0
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        try:
            callers = list(map(Keys(str(file)).caller, keys))
        except SuremarkError:
            continue
        opened += 1
        assert all(caller is None or caller.items == {"a", "b"} for caller in callers)
    assert opened >= 3


def test_a_file_of_the_first_release_works_and_cannot_widen_a_running_router(file, caplog):
    limited, everything = (add_key(str(file), vendor, ["a"])[0] for vendor in ("one", "other"))
    one, other = (entry.sha256 for entry in read_keys(str(file)))
    old = f"- vendor: other\n  sha256: '{other}'\n- vendor: one\n  sha256: '{one}'\n  items:\n  - a\n"
    file.write_text(old)
    keys = Keys(str(file))
    for text, logged in ((old, ""), (old.partition("  items")[0], "may be cut short"), ("", "is empty")):
        file.write_text(text)
        keys.refresh()
        assert (keys.caller(limited).items, keys.caller(everything).items) == ({"a"}, None) and logged in caplog.text
    file.write_text("[]")
    keys.refresh()
    assert keys.caller(everything) is None and "every call is refused" in caplog.text


def test_the_file_keeps_its_mode(file):
    add_key(str(file), "acme", [])
    file.chmod(0o600)
    add_key(str(file), "acme", [])
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
