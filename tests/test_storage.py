"""One contract for a folder and for S3."""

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
