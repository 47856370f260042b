"""One contract for a folder and for S3."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from suremark import SuremarkError, files
from suremark.errors import Missing, Taken


def test_what_is_written_reads_back(root):
    location = f"{root}/a b/ü+%20#?.csv"
    for data in (b"", b"0123456789"):
        files.write(location, data)
        assert (files.read(location), files.read(location, 4), files.read(location, 0)) == (data, data[:4], b"")
    with files.reading(location) as file:
        file.seek(-3, 2)
        assert file.read() == b"789"


def test_paths_are_relative_to_their_table(root):
    files.write(f"{root}/images/1.png", b"1")
    files.write(f"{root}/tables/t.csv", b"")
    image = files.beside(f"{root}/tables/t.csv", "./../images/1.png")
    assert files.read(image) == b"1" and files.canonical(image) == files.canonical(f"{root}/images/1.png")


@pytest.mark.parametrize("most", [-1, 0, 5])
def test_a_missing_file_is_named(root, most):
    with pytest.raises(Missing, match=r"gone\.csv does not exist"):
        files.read(f"{root}/gone.csv", most)


def test_a_listing_is_whole_past_1000_names_and_tells_folders_from_files(root):
    names = [f"{k:04}.png" for k in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: files.write(f"{root}/a/{name}", b""), [*names, "sub/x", ".hidden"]))
    files.write(f"{root}/ab", b"")
    assert list(files.listing(f"{root}/a").items()) == [*((name, False) for name in names), ("sub", True)]
    assert files.listing(root) == {"a": True, "ab": False} and files.listing(f"{root}/none") == {}
    assert [files.is_folder(f"{root}/{name}") for name in ("a", "a/", "ab", "none")] == [True, True, False, False]


def test_a_file_appears_only_when_whole(root):
    with pytest.raises(KeyboardInterrupt), files.writing(f"{root}/out.csv") as file:
        file.write(b"half")
        file.flush()
        assert files.listing(root) == {}
        raise KeyboardInterrupt
    assert files.listing(root) == {}


def test_of_racing_creators_exactly_one_wins(root):
    def create(k):
        try:
            files.create(f"{root}/once", bytes([k]))
        except Taken:
            return None
        return k

    with ThreadPoolExecutor(8) as pool:
        winners = [k for k in pool.map(create, range(16)) if k is not None]
    assert winners == list(files.read(f"{root}/once"))


def test_a_missing_bucket_is_not_an_empty_folder(minio):
    with pytest.raises(SuremarkError, match="bucket does not exist"):
        files.listing("s3://no-such-bucket/models")
    with pytest.raises(SuremarkError, match="neither a path nor an s3"):
        files.read("gs://bucket/key")


def test_a_folder_is_removed_whole_and_alone(root):
    for name in ("a/1", "a/.hidden", "a/b/2", "ab"):
        files.write(f"{root}/{name}", b"")
    for _ in range(2):
        files.remove_folder(f"{root}/a")
        assert files.listing(root) == {"ab": False}


def test_a_new_file_gets_the_mode_asked_for_and_a_replaced_one_keeps_its_mode_and_links(tmp_path):
    path, link = tmp_path / "keys.yaml", tmp_path / "link.yaml"
    files.write(str(path), b"1", mode=0o600)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    link.symlink_to(path.name)
    for mode in (0o600, 0o660):
        path.chmod(mode)
        files.write(str(link), b"%o" % mode, mode=0o644)
        assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes(), link.is_symlink()) == (mode, b"%o" % mode, True)


def test_a_read_only_file_or_a_device_is_not_replaced(tmp_path):
    (tmp_path / "labels.csv").write_text("old")
    (tmp_path / "labels.csv").chmod(0o444)
    os.mkfifo(tmp_path / "pipe.csv")
    for name, cause in (("labels.csv", "is read-only"), ("pipe.csv", "is a device"), ("", "is a folder")):
        with pytest.raises(SuremarkError, match=cause):
            files.write(str(tmp_path / name), b"new")
    assert (tmp_path / "labels.csv").read_text() == "old" and (tmp_path / "pipe.csv").is_fifo()
