"""What the chart renders, started on a local Ray: the Serve config, and the router's command with TLS and keys."""

import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import urllib3
import yaml

from helpers import ROOT, assert_same, certificates, copy_of, needs, rendered
from servers import BIN, answers, eventually, free_port, replicas, running
from suremark import Client, Response
from suremark_services.router.access import add_key

TEXT = "dye-explanation"
STORE = "s3://scoring/models"


@pytest.fixture(scope="module")
def deployed(head, store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    cpus = "--set-json=scorers.drawing.cpus=0.1,scorers.text.cpus=0.1"
    chart = rendered(f"--set=image=x,store={STORE}", f"--values={ROOT}/helm/values-cpu.yaml", cpus)
    ports = {fixed: str(free_port()) for fixed in ("8000", "9000", "9464", "50051", "50052")}
    here = {STORE: copy_of(store, folder).location, "/secrets": str(folder), "0.0.0.0": "127.0.0.1", **ports}
    here["test-serve-svc"] = "127.0.0.1"

    def local(text):
        """Only the addresses and paths change."""
        return re.sub("|".join(map(re.escape, here)), lambda match: here[match[0]], text)

    certificates(folder / "tls")
    keys = {
        vendor: add_key(f"{folder}/keys/keys.yaml", vendor, items)[0]
        for vendor, items in (("all", []), ("one", ["other-text"]))
    }
    config = yaml.safe_load(local(chart["RayService"][0]["spec"]["serveConfigV2"]))
    # The cluster starts while a live item cannot be read, which it must neither take over with nor give up on.
    away = Path(here[STORE], "other-text/versions/1.json")
    whole = away.read_text()
    away.write_text(whole.replace('"format": 2', '"format": 99'))
    assert head.api("PUT", "/api/serve/applications/", json=config).status == 200
    logs = Path(head.environment["HOME"], "session_latest/logs/serve")
    eventually(lambda: any("newer Suremark" in file.read_text() for file in logs.glob("replica_text*")), 120)
    waited = head.api("GET", "/api/serve/applications/").json()["applications"]["text"]["status"]
    away.write_text(whole)
    program, *words = map(local, chart["Deployment"][0]["spec"]["template"]["spec"]["containers"][0]["command"])
    environment = head.environment | {"SUREMARK_STORE": here[STORE]}
    with (folder / "log").open("w") as log, running(BIN / program, *words, env=environment, stdout=log, stderr=log):
        eventually(lambda: "SERVING" in (folder / "log").read_text(), 120)
        yield SimpleNamespace(ports=ports, keys=keys, ca=folder / "tls/ca.crt", log=folder / "log", waited=waited)
    head.api("DELETE", "/api/serve/applications/")


@pytest.fixture
def client(deployed):
    with Client(f"127.0.0.1:{deployed.ports['50051']}", key=deployed.keys["all"], ca=deployed.ca) as client:
        yield client


def test_it_waits_until_the_live_items_load_and_then_scores_a_mixed_batch(deployed, client, scorer, mixed_items):
    assert deployed.waited == "DEPLOYING"
    assert_same(client.score(mixed_items), scorer.score(mixed_items))


def test_grpcurl_is_served_with_a_key_and_refused_without(deployed):
    needs("grpcurl")

    def grpcurl(*words, key=None, port="50051", data=None):
        options = ["-cacert", deployed.ca] if port == "50051" else ["-plaintext"]
        options += ["-H", f"authorization: Bearer {key}"] if key else []
        options += ["-d", json.dumps(data)] if data else []
        command = ["grpcurl", *options, *words[:-1], f"127.0.0.1:{deployed.ports[port]}", words[-1]]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60).stdout

    score, batch = "suremark.v1.Scoring/ScoreBatch", {"responses": [{"id": "1", "item": TEXT, "text": "It spreads."}]}
    assert "suremark.v1.Scoring" in grpcurl("list")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl(score, key=deployed.keys["all"], data=batch))["results"][0]["traits"]
    assert "Unauthenticated" in grpcurl(score, data=batch)
    assert "Unauthenticated" in grpcurl(score, key="sm_wrong", data=batch)
    (result,) = json.loads(grpcurl(score, key=deployed.keys["one"], data=batch))["results"]
    assert result["reason"] == "forbidden" and "traits" not in result
    proto = ["-import-path", ROOT / "proto", "-proto", "suremark/v1/scoring.proto", "-H", "application: text"]
    for secret in ([], ["-H", "suremark-secret: guess"]):
        assert "Unauthenticated" in grpcurl(*proto, *secret, score, port="9000", data=batch)


def test_prometheus_has_data_for_every_query_in_the_dashboard(deployed, head, client, mixed_items, tmp_path):
    needs("prometheus")
    config = (
        (ROOT / "deploy/prometheus.yaml").read_text().replace("15s", "1s").replace("[rules", f"[{ROOT}/deploy/rules")
    )
    config = config.replace(":9464", f":{deployed.ports['9464']}").replace(":8080", f":{head.metrics_port}")
    (tmp_path / "prometheus.yaml").write_text(config)
    (tmp_path / "ray-token").write_text(head.environment["RAY_AUTH_TOKEN"])
    panels, address = json.loads((ROOT / "deploy/dashboard.json").read_text())["panels"], f"127.0.0.1:{free_port()}"
    waiting = {target["expr"] for panel in panels for target in panel["targets"]}

    def has_data(query):
        query = re.sub(r"\$(namespace|item)", ".*", query).replace("$__rate_interval", "1m")
        reply = urllib3.request("GET", f"http://{address}/api/v1/query", fields={"query": query}, retries=20)
        return reply.status == 200 and any(series["value"][1] != "NaN" for series in reply.json()["data"]["result"])

    def all_have_data():
        client.score([*mixed_items[::3], Response("bad", TEXT)])
        waiting.difference_update(list(filter(has_data, waiting)))
        return not waiting

    options = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/data"]
    with running("prometheus", *options, f"--web.listen-address={address}"):
        eventually(lambda: answers(f"http://{address}/-/ready"), 30)
        eventually(all_have_data, 60, waiting)


def test_a_replica_killed_during_a_call_loses_nothing_and_no_answer_is_logged(deployed, head, client, mixed_items):
    sent = [Response(str(k), TEXT, text=f"{mixed_items[20 + k % 10].text} private") for k in range(5000)]
    results, root = client.stream(sent), psutil.Process(head.process.pid)
    first = next(results)
    (replica,) = replicas(root, "text")
    replica.kill()
    assert [(r.id, bool(r.traits)) for r in (first, *results)] == [(response.id, True) for response in sent]
    (successor,) = replicas(root, "text")
    assert successor.pid != replica.pid

    def logged():
        lines = [json.loads(line) for line in deployed.log.read_text().splitlines() if not line.startswith("SERVING")]
        return [line["code"] for line in lines if line.get("responses") == len(sent)]

    assert eventually(logged) == ["OK"]  # the router bore the loss within one call, so the client had no need to resume
    logs = subprocess.run(
        ["grep", "-rlF", sent[0].text, deployed.log, os.path.join(head.environment["HOME"], "session_latest/logs")],
        capture_output=True,
    )
    assert (logs.returncode, logs.stdout) == (1, b"")
