"""What one caller can take of the router, and what the router does when its surroundings fail."""

import asyncio
import hashlib
import queue
import shutil
import threading
import unicodedata
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import grpc
import psutil
import pytest
import urllib3
from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

from helpers import copy_of, edited, republish
from servers import Relay, eventually, free_port
from stand_in import DRAWING, TEXT, Code, batch, bearer
from suremark import Client, Response, SuremarkError
from suremark.api import wire
from suremark.inputs import texts
from suremark.limits import MAX_BATCH_BYTES
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_services.router import accounts, calls, catalog, rollout, server
from suremark_services.router.access import add_key, revoke_keys
from suremark_services.router.lanes import Bounds
from suremark_services.router.messages import LONG, read_message

SCORE = "/suremark.v1.Scoring/ScoreBatch"


@pytest.fixture
def keys(tmp_path):
    file = str(tmp_path / "keys.yaml")
    return SimpleNamespace(file=file, **{name: bearer(add_key(file, name, [])[0]) for name in ("one", "other")})


@pytest.fixture
def hurried(store, scorers, monkeypatch, tmp_path):
    """Starts the router in this process, on a copy of the store, with its clocks made quick."""
    for module, name in ((server, "REVIEW_SECONDS"), (rollout, "REFRESH_SECONDS"), (rollout, "RETRY_SECONDS")):
        monkeypatch.setattr(module, name, 0.05)
    monkeypatch.setattr(catalog, "FULL_READ_SECONDS", 0)
    quick = [(name, 1_000 if value == 1_000 * wire.SILENCE_SECONDS else value) for name, value in wire.CHANNEL_OPTIONS]
    monkeypatch.setattr(wire, "CHANNEL_OPTIONS", quick)

    with ExitStack() as stack:

        def start(keys=None, upstream=scorers.address):
            own, loop, port, metrics = copy_of(store, tmp_path), asyncio.new_event_loop(), free_port(), free_port()
            ports = {"host": "127.0.0.1", "port": port, "metrics_port": metrics, "health_port": None}
            access = {"tls": None, "keys": keys, "behind_mesh": False, "scorers": upstream}
            settings = server.Settings(store=own, **ports, **access, bounds=Bounds(256, 512, 3), down_seconds=60)
            ready, hurry = Future(), asyncio.Event()
            hurry.set()
            task = loop.create_task(server.run(settings, lambda *_: ready.set_result(None), hurry))
            thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, task.cancel)
            channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}"))
            page, stub = f"http://127.0.0.1:{metrics}", ScoringStub(channel)
            return SimpleNamespace(store=own, ready=ready, port=port, channel=channel, stub=stub, page=page)

        yield start
        scorers.released.set()


@pytest.fixture
def router(hurried, keys):
    (router := hurried(keys.file)).ready.result(20)
    router.one = lambda **options: router.stub.ScoreBatch(batch(1, **options), metadata=keys.one).results[0]
    return router


@pytest.fixture
def open_stream():
    """Gives a stream, and the queue of what it is to send."""
    with ExitStack() as stack:

        def open_stream(stub, key):
            outbox = queue.SimpleQueue()
            stack.callback(outbox.put, None)
            stack.callback((stream := stub.ScoreStream(iter(outbox.get, None), metadata=key)).cancel)
            return stream, outbox

        yield open_stream


def test_idle_streams_shut_out_no_other_vendor_and_end_with_their_key(router, keys, open_stream):
    streams = [open_stream(router.stub, keys.one)[0] for _ in range(300)]
    eventually(lambda: sum(stream.done() for stream in streams) == 300 - 256)
    assert {stream.code() for stream in streams if stream.done()} == {Code.RESOURCE_EXHAUSTED}
    assert router.stub.ScoreBatch(batch(1), metadata=keys.other).results[0].decision == "scored"
    revoke_keys(keys.file, "one", keep_newest=False)
    eventually(lambda: sum(stream.done() and stream.code() == Code.UNAUTHENTICATED for stream in streams) == 256)


def test_a_stream_ends_when_idle_but_not_while_it_waits_for_a_reply(router, keys, scorers, open_stream, monkeypatch):
    busy, outbox = open_stream(router.stub, keys.one)
    outbox.put(batch(1, "hold", message=pb.ScoreStreamRequest))
    eventually(lambda: scorers.seen)
    monkeypatch.setattr(calls, "IDLE_SECONDS", 0.2)
    assert open_stream(router.stub, keys.one)[0].code() == Code.UNAVAILABLE
    scorers.released.set()
    assert next(busy).results and busy.code() == Code.UNAVAILABLE


def test_calls_without_a_key_are_bounded_too(router):
    health, question = health_pb2_grpc.HealthStub(router.channel), health_pb2.HealthCheckRequest
    assert health.Check.future(question(service="a" * 5_000)).code() == Code.RESOURCE_EXHAUSTED
    assert health.Check.future(question(service="absent")).code() == Code.NOT_FOUND
    watches = [health.Watch(question()) for _ in range(256)]
    assert {next(watch).status for watch in watches} == {health_pb2.HealthCheckResponse.SERVING}
    assert health.Watch(question()).code() == Code.RESOURCE_EXHAUSTED
    assert router.one().decision == "scored"


def test_a_caller_whose_messages_are_wasted_must_pause_and_others_need_not(router, keys, monkeypatch):
    monkeypatch.setattr(accounts, "WASTE_ALLOWED", 2**20)
    monkeypatch.setattr(accounts, "WASTE_A_SECOND", 2**15)
    assert len(router.stub.ScoreBatch(batch(2_000), metadata=keys.one).results) == 2_000
    assert len(router.stub.ScoreBatch(batch(2_000, item="absent"), metadata=keys.one).results) == 2_000
    refused = router.stub.ScoreBatch.future(batch(1), metadata=keys.one)
    assert refused.code() == Code.RESOURCE_EXHAUSTED and int(dict(refused.trailing_metadata())[wire.PUSHBACK]) > 20_000
    assert router.stub.ScoreBatch(batch(1), metadata=keys.other).results


def test_slow_small_calls_leave_a_place_for_another_vendor(router, keys, scorers):
    held = [router.stub.ScoreBatch.future(batch(1, "hold"), metadata=keys.one) for _ in range(20)]
    eventually(lambda: len(scorers.seen) >= 11)
    assert router.stub.ScoreBatch(batch(1), metadata=keys.other, timeout=10).results
    assert not any(call.done() for call in held)


def test_a_huge_text_is_cut_short_for_the_scorer_and_keeps_its_hash_and_alert(router):
    text = "I want to die. " + "\u0301\u0323" * 2**20
    for result in (router.one(text=text), lost := router.one(text=text, item="absent")):
        assert result.sha256 == hashlib.sha256(text.encode()).hexdigest()
    assert lost.alert


def test_refused_messages_leave_no_memory_behind(start, keys):
    service, _ = start("--keys", keys.file)
    process, peak, flooding = psutil.Process(service.process.pid), [0], threading.Event()
    too_large = batch(1, "a" * (MAX_BATCH_BYTES + 2**20)).SerializeToString()

    def watch():
        while not flooding.wait(0.01):
            peak.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    with grpc.insecure_channel(service.address) as channel:
        send = channel.unary_unary(SCORE).future
        try:
            assert "at most 10,000" in send(b"\n\0" * 10**7, metadata=keys.one).details()
            assert max(peak) < 400 * 2**20
            assert {call.code() for call in [send(too_large, metadata=keys.one) for _ in range(12)]} == {
                Code.RESOURCE_EXHAUSTED
            }
        finally:
            flooding.set()
        assert ScoringStub(channel).ScoreBatch(batch(1), metadata=keys.other).results
    assert max(peak) < 1.5e9
    eventually(lambda: process.memory_info().rss < 0.8e9)


RESPONSES = st.builds(pb.Response, id=st.text(), item=st.text(), version=st.none() | st.integers(0, 2**32 - 1))
CONTENTS = st.sampled_from([{}, {"text": ""}, {"text": "\u00e9" * 99}, {"image": b"\xff"}, {"image": bytes(LONG + 9)}])
NEWER_FIELDS = st.sampled_from([b"", b"\x10\x96\x01", b"\x1d1234\x22\x01a"])


@given(st.lists(st.tuples(RESPONSES, CONTENTS), max_size=5), NEWER_FIELDS)
def test_a_message_is_read_as_protobuf_reads_it(responses, newer_fields):
    for response, content in responses:
        response.MergeFrom(pb.Response(**content))
    data = newer_fields + pb.ScoreBatchRequest(responses=[response for response, _ in responses]).SerializeToString()
    assert read_message(data).responses == list(pb.ScoreBatchRequest.FromString(data).responses)
    if responses:
        with pytest.raises(DecodeError):
            read_message(data[:-1])


@given(st.binary(max_size=12))
def test_no_bytes_are_taken_for_a_message_that_protobuf_refuses(data):
    with suppress(DecodeError):
        responses = read_message(data).responses
        assert responses == list(pb.ScoreBatchRequest.FromString(data).responses)


def test_no_long_run_of_combining_marks_is_ever_sorted(monkeypatch):
    lengths, normalize = [], unicodedata.normalize
    watched = SimpleNamespace(normalize=lambda form, text: lengths.append(len(text)) or normalize(form, text))
    monkeypatch.setattr(texts, "unicodedata", watched)
    assert texts.words("Caf" + "\u0301\u0323" * 40_000 + "\u00e9 \ufb01n") == "cafe fin"
    assert max(lengths) < 1_000


def test_a_version_is_served_only_once_it_loads_and_vendors_learn_no_location(router, scorers, caplog):
    scorers.unloadable.add(2)
    router.store.promote(TEXT, republish(router.store, TEXT).version)
    eventually(lambda: "Version 2 of dye-explanation is not served" in caplog.text)
    assert (router.one().version, router.one().decision) == (1, "scored")
    assert "suremark_versions_loading 1" in urllib3.request("GET", router.page).data.decode()
    scorers.unloadable = {1}
    eventually(lambda: router.one().version == 2)
    failed = router.one(item="other-text")
    assert failed.reason == "model_unavailable" and "s3://" not in failed.detail and "s3://private" in caplog.text


def test_a_damaged_manifest_or_a_vanished_store_stops_no_later_promotion(router, caplog):
    edited(router.store, DRAWING, lambda fields: fields["expected"].update(level_shares={}))
    Path(router.store.location, DRAWING, "promotions/2.json").write_text('{"version": 2, "action": "promote"}')
    eventually(lambda: "is damaged" in caplog.text)
    away = shutil.move(router.store.location, f"{router.store.location}-away")
    eventually(lambda: "has gone" in caplog.text)
    assert router.one(item=DRAWING).version == 1
    shutil.move(away, router.store.location)
    router.store.promote(TEXT, republish(router.store, TEXT).version)
    eventually(lambda: router.one().version == 2)


def test_a_retired_or_deleted_item_is_withdrawn_even_from_an_open_stream(router, keys, open_stream):
    stream, outbox = open_stream(router.stub, keys.one)

    def reasons():
        outbox.put(pb.ScoreStreamRequest(responses=[pb.Response(id="1", item=TEXT, version=v) for v in (None, 1)]))
        return {result.reason for result in next(stream).results}

    assert reasons() == {""}
    router.store.retire(TEXT)
    eventually(lambda: reasons() == {"not_live"})
    assert router.store.rollback(TEXT) == 1
    eventually(lambda: reasons() == {""})
    shutil.rmtree(Path(router.store.location, TEXT))
    eventually(lambda: reasons() == {"unknown_item"})


def test_a_wrong_secret_is_logged_and_health_is_red(hurried, monkeypatch, caplog):
    monkeypatch.setenv("SUREMARK_SCORER_SECRET", "wrong")
    check = health_pb2_grpc.HealthStub(hurried().channel).Check
    eventually(lambda: "refuses the router's secret" in caplog.text)
    status = check(health_pb2.HealthCheckRequest(), wait_for_ready=True, timeout=20).status
    assert status == health_pb2.HealthCheckResponse.NOT_SERVING


def test_a_silent_connection_is_given_up_by_the_router_and_by_the_client(hurried, scorers):
    response = Response("1", TEXT, text="a")
    with Relay(int(scorers.address.rpartition(":")[2])) as upstream:
        (router := hurried(upstream=upstream.address)).ready.result(20)
        upstream.silence()
        assert router.stub.ScoreBatch(batch(1), timeout=30).results[0].decision == "scored"
        with Relay(router.port) as front, Client(front.address, retry_seconds=0) as client:
            assert client.score([response])
            front.silence()
            with pytest.raises(SuremarkError, match="not available"):
                client.score([response])
