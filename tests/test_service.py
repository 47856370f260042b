"""Real Ray Serve and real gRPC, on free loopback ports."""

import os
import shutil
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import grpc
import psutil
import pytest
import urllib3
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from helpers import assert_same, assert_same_rows, copy_of, edited, held_back, read_csv, republish, suremark
from servers import eventually
from suremark import Client, Response, SuremarkError
from suremark.api import wire
from suremark.limits import MAX_IMAGE_BYTES
from suremark.store.manifest import WEIGHTS
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_cli.background import running_service

DRAWING, TEXT = "dye-drawing", "dye-explanation"


def assert_stops_whole(service, cause, code):
    """`cause` is given the service's processes. None of them, and none of their files, may be left."""
    family = psutil.Process(service.process.pid).children(recursive=True)
    scratch = family[0].environ()["HOME"]
    assert len(family) > 5 and os.listdir(scratch) and stat.S_IMODE(os.stat(scratch).st_mode) == 0o700
    cause(family)
    assert service.process.wait(40) == code
    assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert not os.path.exists(scratch)


@pytest.fixture(scope="module")
def served(store, tmp_path_factory):
    return copy_of(store, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def service(served):
    with running_service(served.location) as service:
        yield service
        assert_stops_whole(service, lambda _: service.process.send_signal(signal.SIGTERM), 0)


@pytest.fixture
def client(service):
    with Client(service.address) as client:
        yield client


@pytest.fixture
def channel(service):
    with grpc.insecure_channel(service.address, wire.CHANNEL_OPTIONS) as channel:
        yield channel


@pytest.fixture(scope="module")
def mixed(drawing_file, text_file):
    pairs = zip(held_back(drawing_file, DRAWING), held_back(text_file, TEXT), strict=False)
    return [response for pair in pairs for response in pair]


def test_a_mixed_batch_comes_back_in_order_as_it_would_in_process(channel, client, scorer, mixed):
    odd = [
        Response("bad", DRAWING, image=b"junk"),
        Response("huge", DRAWING, image=bytes(MAX_IMAGE_BYTES + 9)),
        Response("lost", "no-such-item", text="I want to die"),
        Response("", TEXT, text=""),
        Response("nothing", TEXT),
    ]
    batch = mixed[:9] + odd + mixed[9:]
    expected = scorer.score(batch)
    reply = ScoringStub(channel).ScoreBatch(pb.ScoreBatchRequest(responses=map(wire.encode_response, batch)))
    assert_same(list(map(wire.decode_result, reply.results)), expected)
    assert_same(client.score(batch), expected)
    assert client.score([]) == []


def test_callers_that_share_a_dynamic_batch_each_get_their_own_results(client, scorer, mixed):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda response: client.score([response])[0], mixed))
    assert_same(results, scorer.score(mixed))


def test_a_long_stream_keeps_its_order(client):
    results = client.stream(Response(str(k), TEXT, text="the dye spreads " * (k % 7)) for k in range(3500))
    assert [result.id for result in results] == list(map(str, range(3500)))


def test_an_error_in_the_callers_own_iterator_reaches_the_caller(client, mixed):
    with pytest.raises(ZeroDivisionError):
        client.score(mixed[k] if k < 2 else 1 / 0 for k in range(3))


def test_the_command_gives_the_same_rows_with_a_server(service, served, drawing_file, tmp_path):
    common = ["score", drawing_file.with_name("test.csv"), "--item", DRAWING, "--store", served.location, "--out"]
    assert suremark(*common, tmp_path / "there.csv", "--server", service.address).returncode == 0
    assert suremark(*common, tmp_path / "here.csv").returncode == 0
    assert_same_rows(read_csv(tmp_path / "there.csv"), read_csv(tmp_path / "here.csv"))


def test_health_reflection_items_and_metrics(service, channel, client):
    for name in ("", "suremark.v1.Scoring"):
        status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name)).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    assert "suremark.v1.Scoring" in ProtoReflectionDescriptorDatabase(channel).get_services()
    assert {info.id: info.kind for info in client.items()}[DRAWING] == "drawing"
    client.score([Response("1", TEXT, text=""), Response("2", "made-up-label", text="")])
    page = urllib3.request("GET", service.metrics).data.decode()
    assert f'suremark_responses_total{{decision="unscorable",item="{TEXT}",reason="blank",version="1"}}' in page
    assert "made-up-label" not in page


def test_too_large_a_batch_is_refused_and_pointed_to_the_stream(channel):
    responses, stub = [pb.Response(id="1", item=TEXT, text="a")] * 10_001, ScoringStub(channel)
    for call in (
        lambda: stub.ScoreBatch(pb.ScoreBatchRequest(responses=responses)),
        lambda: list(stub.ScoreStream(iter([pb.ScoreStreamRequest(responses=responses)]))),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call()
        assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "ScoreStream" in caught.value.details()


def test_a_promotion_is_served_within_seconds_but_not_within_a_call(served, client):
    response = Response("1", "other-text", text="the dye spreads")
    assert republish(served, "other-text").version == 2
    assert client.score([replace(response, version=2)])[0].reason == "not_live"

    def around_a_promotion():
        yield from [response] * 4097
        eventually(lambda: answered)
        served.promote("other-text", 2)
        eventually(lambda: client.score([response])[0].version == 2)
        yield response

    answered = []
    for result in client.stream(around_a_promotion()):
        answered.append(result.version)
    assert answered == [1] * 4098
    assert client.score([replace(response, version=1)])[0].traits


def test_an_item_that_is_deleted_and_made_again_gets_its_new_model(served, client):
    def make(source):
        item = served.manifest(source).item.model_copy(update={"id": "remade"})
        served.promote("remade", republish(served, source, item=item).version)

    def probabilities(item):
        return [trait.probabilities for trait in client.score([Response("1", item, text="dye")])[0].traits.values()]

    assert probabilities(TEXT) != probabilities("other-text")
    for source in (TEXT, "other-text"):
        shutil.rmtree(Path(served.location, "remade"), ignore_errors=True)
        make(source)
        eventually(lambda source=source: probabilities("remade") == probabilities(source))


def test_an_item_that_is_not_live_or_cannot_load_says_why(served, client):
    item = served.manifest(TEXT).item
    republish(served, TEXT, item=item.model_copy(update={"id": "held"}), blockers=["score: QWK is low"])
    broken = republish(served, TEXT, item=item.model_copy(update={"id": "broken"}))
    served.promote("broken", 1)
    Path(served.file_location(broken, WEIGHTS)).write_bytes(b"")
    eventually(lambda: "broken" in [info.id for info in client.items()])
    with pytest.raises(SuremarkError, match=r"QWK is low.*--force"):
        client.describe("held")
    (result,) = client.score([Response("1", "broken", text="purple emergency")])
    assert (result.decision, result.reason, result.alert) == ("error", "model_unavailable", True)


def test_a_taken_port_and_an_absent_server_get_one_clear_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        done = suremark("serve", "--port", port, "--store", tmp_path)
    assert done.returncode == 1 and "Choose another with --port" in done.stderr and "Traceback" not in done.stderr
    with pytest.raises(SuremarkError, match="is not available"), Client(f"127.0.0.1:{port}") as client:
        client.items()


def test_it_starts_beside_a_version_from_a_newer_release_and_ctrl_c_leaves_no_process_or_file(store, tmp_path):
    store = copy_of(store, tmp_path)
    for item in (DRAWING, "other-drawing"):
        edited(store, item, lambda fields: fields["policy"].update(novelty=1), promote=True)
    with running_service(store.location) as service, Client(service.address) as client:
        newer, known = client.score([Response("1", DRAWING, image=b""), Response("2", TEXT, text="the dye spreads")])
        assert newer.reason == "model_unavailable" and "Upgrade" in newer.detail and known.traits
        assert_stops_whole(service, lambda _: service.process.send_signal(signal.SIGINT), 0)


def test_it_exits_when_ray_has_died(tmp_path):
    with running_service(str(tmp_path)) as service:
        assert_stops_whole(service, lambda family: next(p for p in family if p.name() == "raylet").kill(), 1)
