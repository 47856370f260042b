"""One contract for a folder and for S3."""

import base64
import hashlib
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest

from suremark import Store, SuremarkError, files
from suremark.errors import Missing, Taken, Unreachable
from suremark.files import s3
from suremark.inputs.responses import read_rows, with_images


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


def test_every_write_has_the_checksum_that_object_lock_asks_for(minio):
    """MinIO checks the sum, but unlike S3 it does not insist on one."""
    boto3.client("s3").create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    sums, large = [], bytes(range(256)) * 36_000

    def note(request, **_):
        sums.extend([request.headers.get("Content-MD5")] * (request.method == "PUT"))

    s3._client().meta.events.register("before-send.s3", note)
    try:
        files.create("s3://locked/small", b"small")
        files.write("s3://locked/in-parts", large)
    finally:
        s3._client().meta.events.unregister("before-send.s3", note)
    bodies = (b"small", large[: 2**23], large[2**23 :])
    assert set(sums) == {base64.b64encode(hashlib.md5(body).digest()) for body in bodies}
    assert files.read("s3://locked/in-parts") == large


@pytest.fixture
def faulty(minio, monkeypatch):
    """A bucket with what MinIO cannot hold. Each key has its answers in turn, of which the last one stays."""
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            status, body, lost = 200, self.listing(parse_qs(address.query)), 0
            if not address.query:
                queue = answers[address.path.removeprefix("/b/")]
                status, body = queue.pop(0) if len(queue) > 1 else queue[0]
                lost, body = 9 * (body == "cut"), body if status == 200 else f"<Error><Code>{body}</Code></Error>"
            self.send_response(status)
            self.send_header("Content-Length", str(len(body) + lost))
            self.end_headers()
            self.wfile.write(body.encode())

        def listing(self, query):
            prefix, entries = query.get("prefix", [""])[0], []
            for key in (key for key in answers if key.startswith(prefix)):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                folder = f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                entries.append(folder if slash and "delimiter" in query else f"<Contents><Key>{key}</Key></Contents>")
            return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>"

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        s3._new_client.cache_clear()
        yield answers
        s3._new_client.cache_clear()
        server.shutdown()


def test_a_bad_object_fails_only_its_own_row(faulty):
    cases = {
        "/doubled.png": ([(200, "image")], "two slashes"),
        "a//doubled.png": ([(200, "image")], "two slashes"),
        "a/doubled.png": ([(200, "image")], "image"),
        "archived.png": ([(403, "InvalidObjectState")], "is archived"),
        "cut-always.png": ([(200, "cut")], "cut short"),
        "cut-once.png": ([(200, "cut"), (200, "whole")], "whole"),
        "long.png": ([(400, "KeyTooLongError")], "KeyTooLongError"),
    }
    faulty |= {f"scans/{name}": answers for name, (answers, _) in cases.items()}
    found = list(with_images(read_rows("s3://b/scans", {"id": "id", "image": "image"})))
    assert [row.cells["image"] for row, _, _ in found] == list(cases)
    for (_, image, problem), (_, expected) in zip(found, cases.values(), strict=True):
        assert image == expected.encode() if image else expected in str(problem)


@pytest.mark.parametrize("most", [0, -1])
@pytest.mark.parametrize("answer", [(400, "ExpiredToken"), (403, "InvalidAccessKeyId"), (501, "NotImplemented")])
def test_a_fault_of_the_whole_store_is_not_blamed_on_an_object(faulty, answer, most):
    faulty["a.png"] = [answer]
    with pytest.raises(Unreachable, match=answer[1]):
        files.read("s3://b/a.png", most)


def test_a_retried_request_does_not_make_a_store_seem_to_ignore_conditions(new_bucket):
    def as_if_retried(parsed, **_):
        parsed["ResponseMetadata"]["RetryAttempts"] = 1

    events, store = s3._client().meta.events, Store(new_bucket())
    events.register("after-call.s3.PutObject", as_if_retried)
    try:
        store.check_writable()
    finally:
        events.unregister("after-call.s3.PutObject", as_if_retried)
    assert files.read(f"{store.location}/.suremark")
