"""The real router process, in front of a stand-in for Serve."""

import asyncio
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

from helpers import certificates, copy_of, republish, suremark
from servers import eventually, free_port
from stand_in import DRAWING, TEXT, Code, StandIn, batch, bearer, queued
from suremark import Client, Response, SuremarkError
from suremark.api import wire
from suremark.kinds import KINDS
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub, add_ScoringServicer_to_server
from suremark_cli.background import running_service
from suremark_services.protocol import BULK
from suremark_services.router.access import add_key
from suremark_services.router.lanes import Bounds, Lane


@pytest.mark.parametrize("options", [[], ["--keys", "keys.yaml"], ["--tls-cert", "a", "--tls-key", "b"]])
def test_it_does_not_listen_beyond_loopback_without_both_tls_and_keys(options):
    done = suremark("serve", "--host", "0.0.0.0", *options)
    assert done.returncode == 1 and "needs TLS and API keys" in done.stderr


def test_keys_are_stored_hashed_limit_items_and_change_without_a_restart(start, tmp_path):
    file = ["--keys", tmp_path / "keys.yaml"]
    old = suremark("keys", "add", "acme", "--item", TEXT, *file).stdout.strip()
    service, stub = start(*file)
    assert old not in (tmp_path / "keys.yaml").read_text()

    def code(key):
        return stub.ScoreBatch.future(batch(1), metadata=bearer(key)).code()

    with Client(service.address, key=old) as client:
        assert [info.id for info in client.items()] == [TEXT]
        results = client.score(Response("1", item, text="I want to die") for item in (TEXT, "other-text", "absent"))
        assert [(r.reason, r.version) for r in results] == [("", 1), ("forbidden", None), ("forbidden", None)]
        assert results[1].alert
        with pytest.raises(SuremarkError, match="does not cover"):
            client.describe("other-text")
    with Client(service.address) as client, pytest.raises(SuremarkError, match="SUREMARK_API_KEY"):
        client.score([Response("1", TEXT, text="a")])

    new = suremark("keys", "add", "acme", *file).stdout.strip()

    def across_a_revocation():
        yield batch(1, message=pb.ScoreStreamRequest)
        eventually(lambda: answered)
        suremark("keys", "revoke", "acme", "--keep-newest", *file)
        eventually(lambda: code(old) == Code.UNAUTHENTICATED)
        yield batch(1, message=pb.ScoreStreamRequest)

    answered, stream = [], stub.ScoreStream(across_a_revocation(), metadata=bearer(old))
    with pytest.raises(grpc.RpcError):
        answered.extend(stream)
    assert (len(answered), stream.code(), code(new)) == (1, Code.UNAUTHENTICATED, Code.OK)
    (tmp_path / "keys.yaml").write_text("{")
    time.sleep(1.5)
    assert (code(old), code(new)) == (Code.UNAUTHENTICATED, Code.OK)


def test_an_alert_that_a_scorer_raised_stands_on_an_error(start):
    (result,) = start()[1].ScoreBatch(batch(1, "worrying")).results
    assert (result.reason, result.alert) == ("too_large", True)


def test_mutual_tls_and_a_renewed_certificate(start, tmp_path):
    certificates(tmp_path)
    files = {"certificate": tmp_path / "tls.crt", "certificate_key": tmp_path / "tls.key"}
    tls = [
        "--tls-cert",
        files["certificate"],
        "--tls-key",
        files["certificate_key"],
        "--client-ca",
        tmp_path / "ca.crt",
    ]
    service, _ = start(*tls, "--health-port", port := free_port())
    for _ in range(2):
        with Client(service.address, ca=tmp_path / "ca.crt", **files) as client:
            assert client.items()
        certificates(tmp_path)
    for options in ({}, {"ca": tmp_path / "ca.crt"}):
        with Client(service.address, **options) as client, pytest.raises(SuremarkError, match="not available"):
            client.score([Response("1", TEXT, text="a")])
    with grpc.insecure_channel(f"127.0.0.1:{port}") as probe:
        status = health_pb2_grpc.HealthStub(probe).Check(health_pb2.HealthCheckRequest()).status
        assert status == health_pb2.HealthCheckResponse.SERVING
        assert ScoringStub(probe).ScoreBatch.future(batch(1)).code() == Code.UNIMPLEMENTED


def test_overload_is_refused_at_once_and_spares_other_vendors_and_small_calls(start, scorers, tmp_path):
    keys = {name: add_key(str(tmp_path / "keys.yaml"), name, [])[0] for name in ("one", "other")}
    service, stub = start("--keys", tmp_path / "keys.yaml", "--queue-messages", 4, "--queue-megabytes", 8)

    def send(vendor, request):
        return stub.ScoreBatch.future(request, metadata=bearer(keys[vendor]))

    held = [send("one", batch(600, "hold")) for _ in range(2)]
    eventually(lambda: queued(service) == 2)
    for refused in (send("one", batch(20)), send("other", batch(8000))):  # by count, and by bytes
        assert refused.code() == Code.RESOURCE_EXHAUSTED and wire.PUSHBACK in dict(refused.trailing_metadata())
    assert send("other", batch(1)).code() == Code.OK
    held.append(send("other", batch(20)))

    with Client(service.address, key=keys["one"]) as client, ThreadPoolExecutor(1) as pool:
        patient = pool.submit(client.score, [Response("1", TEXT, text="a")] * 20)
        time.sleep(0.3)
        scorers.released.set()
        assert len(patient.result()) == 20
    assert [call.code() for call in held] == [Code.OK] * 3
    eventually(lambda: queued(service) == 0)


def test_a_deadline_or_a_cancellation_stops_queued_work(start, scorers):
    service, stub = start()
    assert stub.ScoreBatch.future(batch(500, "hold", DRAWING), timeout=1).code() == Code.DEADLINE_EXCEEDED
    stream = stub.ScoreStream(batch(500, "hold", DRAWING, message=pb.ScoreStreamRequest) for _ in range(9))
    eventually(lambda: len(scorers.seen) == 2 * 3 * 16)
    stream.cancel()
    eventually(lambda: queued(service) == 0)
    scorers.released.set()
    assert stub.ScoreBatch(batch(20, item=DRAWING)).results
    assert len(scorers.seen) == 2 * 3 * 16 + 20


def test_a_stream_is_not_read_while_its_earlier_messages_wait(start, scorers):
    (service, stub), sent = start(), count()
    request = pb.ScoreStreamRequest(responses=[*batch(1, "hold").responses, *batch(100, "a" * 20_000).responses])
    stream = stub.ScoreStream(request for _ in zip(range(60), sent, strict=False))
    time.sleep(1.5)
    assert queued(service) == 2 and next(sent) < 20  # the rest are in the transport's buffers
    scorers.released.set()
    assert len(list(stream)) == 60


def test_a_response_that_crashes_the_scorer_fails_alone(start):
    _, stub = start()
    request = batch(100, item=DRAWING)
    request.responses[37].text = "poison"
    bystander, poisoned = stub.ScoreBatch.future(batch(300, item=DRAWING)), stub.ScoreBatch(request)
    assert [(r.id, r.reason) for r in poisoned.results if r.decision != "scored"] == [("37", "crashed")]
    assert {result.decision for result in bystander.result().results} == {"scored"}
    assert "private" not in str(poisoned)


def test_with_one_scorer_down_the_other_kind_is_scored(start, scorers):
    service, stub = start("--down-seconds", 1)
    request = pb.ScoreBatchRequest(responses=[*batch(1, item=DRAWING).responses, *batch(1, "I want to die").responses])
    scorers.down.add("text")
    for _ in range(2):  # while it is going down, and once it is known to be
        results = stub.ScoreBatch(request, timeout=20).results
        assert [(r.decision, r.reason, r.alert) for r in results] == [
            ("scored", "", False),
            ("error", "unavailable", True),
        ]
    with grpc.insecure_channel(service.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        eventually(lambda: [check(health_pb2.HealthCheckRequest(service=s)).status for s in ("", "text")] == [1, 2])
    scorers.down.clear()
    eventually(lambda: stub.ScoreBatch(request).results[1].decision == "scored")


def test_calls_go_to_each_address_of_the_scorers_in_turn(store, scorers):
    server, other = grpc.server(ThreadPoolExecutor(4)), StandIn()
    add_ScoringServicer_to_server(other, server)
    both = f"ipv4:{scorers.address},127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with running_service(store.location, "--scorers", both) as service, Client(service.address) as client:
        for _ in range(20):
            client.score([Response("1", TEXT, text="a")])
        assert min(len(scorers.seen), len(other.seen)) >= 5
        server.stop(0)
        assert all(client.score([Response("1", TEXT, text="a")])[0].decision == "scored" for _ in range(5))


def test_a_background_task_that_fails_stops_the_router_and_quotes_nothing(store, scorers):
    fault = "from suremark_services.router import server; server.Rollout.follow = broken"
    code = f"async def broken(*_): raise ValueError('private')\n{fault}; from suremark_cli import main; main()"
    options = ["--store", store.location, "--scorers", scorers.address, "--port=0", "--metrics-port=0"]
    done = subprocess.run([sys.executable, "-c", code, "serve", *options], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "The router failed: ValueError" in done.stderr and "private" not in done.stderr


def test_sigterm_finishes_the_calls_in_flight_and_takes_no_more(start, scorers):
    service, stub = start()
    call = stub.ScoreBatch.future(batch(200, "hold", DRAWING))
    eventually(lambda: scorers.seen)
    service.process.send_signal(signal.SIGTERM)
    eventually(lambda: stub.ScoreBatch.future(batch(1)).code() != Code.OK)
    time.sleep(1.5)
    scorers.released.set()
    assert [result.decision for result in call.result().results] == ["scored"] * 200
    assert service.process.wait(10) == 0


def test_the_client_resumes_a_broken_stream_on_the_versions_that_it_began_with(start, store, tmp_path):
    store, port = copy_of(store, tmp_path), free_port()
    service, _ = start("--port", port, location=store.location)
    with Client(service.address) as client:
        results = client.stream(Response(str(k), TEXT, text="a") for k in range(8000))
        first = next(results)
        service.process.kill()
        store.promote(TEXT, republish(store, TEXT).version)
        start("--port", port, location=store.location)
        assert [(r.id, r.version) for r in (first, *results)] == [(str(k), 1) for k in range(8000)]
        assert client.score([Response("1", TEXT, text="a")])[0].version == 2


def test_a_malformed_request_gets_a_plain_status_and_a_request_id(start):
    service, _ = start()
    with grpc.insecure_channel(service.address) as channel:
        call = channel.unary_unary("/suremark.v1.Scoring/ScoreBatch").future
        refused = call(b"\xff private", metadata=[(wire.REQUEST_ID, "mine-1")])
        assert refused.code() == Code.INVALID_ARGUMENT and "private" not in refused.details()
        assert dict(refused.initial_metadata())[wire.REQUEST_ID] == "mine-1"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), max_size=30), st.integers(1, 3))
def test_callers_take_turns_and_cancelling_loses_no_place(tickets, width):
    async def play():
        lane, order, flying = Lane(KINDS["text"], BULK, Bounds(1, 1, width)), [], []

        async def take(caller):
            async with lane.turn(caller):
                order.append(caller)
                flying.append(caller)
                assert len(flying) <= width
                try:
                    await asyncio.sleep(0)
                finally:
                    flying.remove(caller)

        tasks = [asyncio.create_task(take(caller)) for caller, _ in tickets]
        last = asyncio.create_task(take("late"))
        await asyncio.sleep(0)
        for task, (_, cancelled) in zip(tasks, tickets, strict=True):
            if cancelled:
                task.cancel()
        await asyncio.wait_for(asyncio.gather(last, *tasks, return_exceptions=True), 5)
        assert all(task.cancelled() or task.exception() is None for task in tasks)
        assert order.index("late") <= width + 3 and lane._free == width

    asyncio.run(play())
