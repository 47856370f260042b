"""The Helm chart against a real Kubernetes API server, the alert rules against promtool, and the IAM policy against
MinIO. The Dockerfile is only read."""

import json
import re
import subprocess
import tomllib

import boto3
import pytest
import trustme
import urllib3
import yaml
from botocore.exceptions import ClientError
from packaging.requirements import Requirement
from ray.serve.schema import ServeDeploySchema

from helpers import ROOT, needs, rendered
from servers import eventually, free_port, running
from suremark import Store, files
from suremark.errors import SuremarkError
from suremark.files import s3

REQUIRED = ["--set=image=suremark:test", "--set=store=s3://scoring/models"]
RETRAINING = "--set=retraining.items={s3://scoring/a.yaml}"
REDIS = {"redisAddress": "redis:6379", "redisPassword": {"valueFrom": {"secretKeyRef": {"name": "r", "key": "p"}}}}
VOLUME = {"backend": "rocksdb", "storage": {"size": "10Gi"}}
EVERYTHING = [
    RETRAINING,
    "--set=retraining.arguments={--promote},backbones.claim=backbones",
    "--set=router.mutualTls=true,secrets.aws=aws,env.AWS_REGION=us-east-1,runtime=onnx",
    "--set=workerGroups.spare.minReplicas=0,workerGroups.spare.maxReplicas=2,workerGroups.spare.cpus=4",
    "--set=workerGroups.spare.gpus=1,workerGroups.spare.memory=8Gi",
]
WITHOUT_GPUS = [f"--values={ROOT}/helm/values-cpu.yaml", "--set=router.behindMesh=true,backbones.offline=true"]
PODS = "/api/v1/namespaces/default/pods"


def applications(config):
    return ServeDeploySchema.model_validate(yaml.safe_load(config)).applications


def serve_config(chart):
    return chart["RayService"][0]["spec"]["serveConfigV2"]


def install(cluster, name, *values):
    command = ["helm", "install", name, ROOT / "helm", "--server-side=true", *REQUIRED, *values, *cluster[1]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def image_steps(stage):
    """The instructions that build one stage of the Dockerfile, with those of the stages beneath it."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    found = re.search(rf"^FROM (\S+) AS {stage}\n(.*?)(?=^FROM|\Z)", text, re.MULTILINE | re.DOTALL)
    if not found:
        return []
    return image_steps(found[1]) + [line for line in found[2].splitlines() if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def cluster(shared_data, tmp_path_factory):
    """A function that calls the API, and the options that point helm at it."""
    needs("helm", "etcd", "kube-apiserver")
    folder, authority = tmp_path_factory.mktemp("kubernetes"), trustme.CA(key_type=trustme.KeyType.RSA)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    authority.private_key_pem.write_to_path(folder / "signing.key")
    (folder / "tokens.csv").write_text("test,admin,1,system:masters\n")
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    pool, server = urllib3.PoolManager(ca_certs=str(folder / "ca.crt"), retries=False), f"https://127.0.0.1:{port}"

    def api(method, path, body=None):
        headers = {"Authorization": "Bearer test", "Content-Type": "application/json"}
        try:
            return pool.request(method, server + path, body=body and json.dumps(body, default=str), headers=headers)
        except urllib3.exceptions.HTTPError:
            return urllib3.HTTPResponse(status=503)

    with (
        running(
            *("etcd", "--unsafe-no-fsync", f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"),
        ),
        running(
            *("kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={port}", "--bind-address=127.0.0.1"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", f"--cert-dir={folder}"),
            *(f"--tls-cert-file={folder}/tls.crt", f"--tls-private-key-file={folder}/tls.key"),
            *(f"--token-auth-file={folder}/tokens.csv", "--service-account-issuer=https://127.0.0.1"),
            *(f"--service-account-{kind}key-file={folder}/signing.key" for kind in ("", "signing-")),
        ),
    ):
        eventually(lambda: api("GET", "/readyz").status == 200, 90)
        for file in sorted((shared_data.parent / "kubernetes").glob("*.yaml")):
            definition = yaml.load(file.read_text(), yaml.CSafeLoader)
            assert api("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).status == 201
        eventually(lambda: api("GET", "/apis/ray.io/v1/rayservices").status == 200, 30)
        options = [f"--kube-apiserver={server}", "--kube-token=test", f"--kube-ca-file={folder}/ca.crt"]
        yield api, [*options, "--kubeconfig=/dev/null"]


@pytest.mark.parametrize(
    ("name", "values", "tolerance"),
    [("a-release-whose-name-is-too-long-for-kuberay-itself", EVERYTHING, REDIS), ("cpu", WITHOUT_GPUS, VOLUME)],
)
def test_helm_installs_the_chart_under_strict_validation(cluster, name, values, tolerance):
    api = cluster[0]
    install(cluster, name, *values, f"--set-json=head.faultTolerance={json.dumps(tolerance)}")

    services = "/apis/ray.io/v1/namespaces/default/rayservices"
    installed = api("GET", f"{services}/{name[:32].rstrip('-')}").json()
    assert installed["spec"]["serveService"]["spec"]["clusterIP"] == "None"
    assert installed["spec"]["rayClusterConfig"]["authOptions"]["mode"] == "token"
    assert ("nvidia.com/gpu" in json.dumps(installed["spec"])) == (name != "cpu")
    assert installed["spec"]["rayClusterConfig"]["gcsFaultToleranceOptions"] == tolerance
    assert b"gcsFaultToleranceOptions" not in api("GET", "/apis/ray.io/v1/rayjobs").data


def test_a_drain_waits_for_the_scorers_head_and_for_no_other_ray_pod(cluster):
    api = cluster[0]
    install(cluster, "drained", RETRAINING)
    service = api("GET", "/apis/ray.io/v1/namespaces/default/rayservices/drained").json()["spec"]["rayClusterConfig"]
    jobs = api("GET", "/apis/ray.io/v1/rayjobs").json()["items"]
    (job,) = (job["spec"]["rayClusterSpec"] for job in jobs if job["metadata"]["name"].startswith("drained"))

    def evictable(name, group, added, ready="True"):
        """`added` has the labels that KubeRay would add to the pod."""
        labels = group["template"]["metadata"]["labels"] | added
        made = api("POST", PODS, {"metadata": {"name": name, "labels": labels}, "spec": group["template"]["spec"]})
        assert made.status == 201, made.data
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
        assert api("PUT", f"{PODS}/{name}/status", made.json() | {"status": status}).status == 200
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return {201: True, 429: False}[api("POST", f"{PODS}/{name}/eviction", eviction).status]

    head, worker, serving = {"ray.io/node-type": "head"}, {"ray.io/node-type": "worker"}, {"ray.io/serve": "true"}
    assert not evictable("head", service["headGroupSpec"], head | serving)
    assert evictable("broken-head", service["headGroupSpec"], head | serving, ready="False")
    assert evictable("worker", service["workerGroupSpecs"][0], worker | serving)
    assert evictable("job-head", job["headGroupSpec"], head)


def test_that_validation_refuses_an_unknown_field(cluster, tmp_path):
    service = rendered(*REQUIRED)["RayService"][0]
    service["spec"]["rayClusterConfig"]["misspelt"] = 1
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/service.yaml").write_text(json.dumps(service))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: wrong, version: 1.0.0}")
    command = ["helm", "install", "wrong", tmp_path, "--server-side=true", *cluster[1]]
    assert "misspelt" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_defaults_are_guarded_and_carry_the_one_copy_of_the_rules_and_dashboard():
    chart = rendered(*REQUIRED)
    command = chart["Deployment"][0]["spec"]["template"]["spec"]["containers"][0]["command"]
    assert {"--tls-cert", "--keys"} <= {word.partition("=")[0] for word in command}
    assert len(chart["NetworkPolicy"]) == 2 and not chart["Secret"] and not chart["RayJob"]
    assert chart["PrometheusRule"][0]["spec"] == yaml.safe_load((ROOT / "deploy/rules.yaml").read_text())
    assert chart["ConfigMap"][0]["data"]["suremark.json"] == (ROOT / "deploy/dashboard.json").read_text()


def test_a_scorer_or_a_job_is_told_to_use_cuda_exactly_when_it_has_a_gpu():
    def devices(config):
        return {
            a.name: (a.deployments[0].ray_actor_options.num_gpus, a.runtime_env["env_vars"]["SUREMARK_DEVICE"])
            for a in applications(config)
        }

    def job_device(chart):
        return yaml.safe_load(chart["RayJob"][0]["spec"]["runtimeEnvYAML"])["env_vars"]["SUREMARK_DEVICE"]

    mixed = rendered(*REQUIRED, RETRAINING, "--set=scorers.text.gpus=0")
    assert devices(serve_config(mixed)) == {"drawing": (0.5, "cuda"), "text": (0, "cpu")}
    assert devices((ROOT / "deploy/serve.yaml").read_text()) == {"drawing": (0.5, "cuda"), "text": (0.5, "cuda")}
    assert (job_device(mixed), job_device(rendered(*REQUIRED, RETRAINING, *WITHOUT_GPUS))) == ("cuda", "cpu")


def test_an_upgrade_stops_no_replica_or_router_before_its_replacement_has_started():
    chart = rendered(*REQUIRED)
    for config in (serve_config(chart), (ROOT / "deploy/serve.yaml").read_text()):
        assert [a.deployments[0].max_surge_percent for a in applications(config)] == [25, 25]
    assert chart["Deployment"][0]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


@pytest.mark.parametrize("name", ["kuberay-operator", "kuberay"], ids=["by helm", "by kustomize"])
def test_the_operator_may_reach_the_dashboard_however_it_was_installed(name):
    operator = {"app.kubernetes.io/name": name, "app.kubernetes.io/component": "kuberay-operator"}
    (policy,) = (p for p in rendered(*REQUIRED)["NetworkPolicy"] if p["metadata"]["name"] == "test-ray")
    (rule,) = (rule for rule in policy["spec"]["ingress"] if {"port": 8265} in rule.get("ports", ()))
    assert any(peer["podSelector"]["matchLabels"].items() <= operator.items() for peer in rule["from"])


def test_workers_hold_no_token_for_the_kubernetes_api():
    spec = rendered(*REQUIRED)["RayService"][0]["spec"]["rayClusterConfig"]
    pods = [group["template"]["spec"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    assert [pod.get("automountServiceAccountToken", True) for pod in pods] == [True, False]


def test_values_reused_from_a_release_without_the_heads_settings_still_work():
    chart = rendered(*REQUIRED, "--set=head.faultTolerance=null,head.disruptionBudget=null")
    assert "gcsFaultToleranceOptions" not in chart["RayService"][0]["spec"]["rayClusterConfig"]
    assert [budget["metadata"]["name"] for budget in chart["PodDisruptionBudget"]] == ["test-router"]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("store=models", "store"),
        ("router.replicas=3", "replicas"),
        ("retraining.items={a;b}", "a shell would read"),
        ("head.faultTolerance.backend=redis", "redisAddress"),
        ("head.faultTolerance.redisAddress=r:1,head.faultTolerance.redisPassword.value=plain", "valueFrom"),
        ("head.faultTolerance.redisAddress=r:1,head.faultTolerance.externalStorageNamespace=a", "externalStorage"),
        ("head.faultTolerance.backend=rocksdb,head.faultTolerance.storage.claimName=a", "claimName"),
    ],
)
def test_wrong_values_are_refused(setting, named):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        rendered(*REQUIRED, f"--set={setting}")
    assert named in caught.value.stderr


def test_each_alert_fires_and_stays_quiet():
    needs("promtool")
    done = subprocess.run(["promtool", "test", "rules", ROOT / "tests/alerts.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rules = yaml.safe_load((ROOT / "deploy/rules.yaml").read_text())["groups"][0]["rules"]
    assert all(rule["alert"] in (ROOT / "tests/alerts.yaml").read_text() for rule in rules if "alert" in rule)


def test_the_image_pins_the_libraries_behind_a_score_at_versions_that_the_package_accepts():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    assert {"torch", "transformers", "tokenizers", "timm", "pillow", "numpy", "onnxruntime-gpu"} <= pins.keys()
    assert pins["ray"] == yaml.safe_load((ROOT / "helm/values.yaml").read_text())["rayVersion"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = map(Requirement, project["dependencies"] + project["optional-dependencies"]["alp"])
    assert [str(r) for r in required if r.name in pins and pins[r.name] not in r.specifier] == []

    assert "!deploy/constraints.txt" in (ROOT / "deploy/Dockerfile.dockerignore").read_text().split()
    for steps in map(image_steps, ("cpu", "gpu")):
        before = steps[: next(k for k, step in enumerate(steps) if "pip install" in step)]
        (copy,) = (step.split()[-1] for step in before if step.startswith("COPY deploy/constraints.txt"))
        assert f"ENV PIP_CONSTRAINT={copy}" in before


def test_the_gpu_image_finds_gkes_driver_and_needs_no_compiler():
    assert {"ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64", "ENV TORCH_DISABLE_NATIVE_JIT=1"} <= set(image_steps("gpu"))


@pytest.mark.parametrize("stage", ["cpu", "gpu"])
def test_the_image_installs_what_alp_needs(stage):
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["alp"]
    words = set(re.findall(r"[a-z_]+(?:-[a-z]+)*", " ".join(image_steps(stage))))
    assert {"wordnet-base", "en_core_web_sm", *(Requirement(line).name for line in extra)} <= words


def test_the_iam_policy_allows_serving_training_and_bulk_scoring_and_no_more(new_bucket, monkeypatch):
    bucket = new_bucket()
    name, store = bucket.removeprefix("s3://"), Store(f"{bucket}/models")
    policy = json.loads((ROOT / "deploy/iam-policy.json").read_text().replace(":::scoring", f":::{name}"))
    files.write(f"{bucket}/data/train.csv", b"labels")

    def assume(*allowed):
        statements = [statement for statement in policy["Statement"] if statement["Sid"] in allowed]
        role = {"RoleArn": "arn:aws:iam::000000000000:role/scoring", "RoleSessionName": "test"}
        keys = boto3.client("sts").assume_role(**role, Policy=json.dumps(policy | {"Statement": statements}))
        given = [keys["Credentials"][part] for part in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        client = boto3.Session(*given).client("s3")
        monkeypatch.setattr(s3, "_client", lambda: client)
        return client

    assume("List", "ReadModels", "ReadData", "WriteModels")
    store.check_writable()
    assert store.change_mark() == b""
    weights = store.add_files("item", {"weights": b"weights"})["weights"]
    assert files.read(f"{bucket}/data/train.csv") == b"labels"

    assume("List", "ReadModels")
    assert files.listing(f"{store.location}/item/files") == {weights.folder: True}
    assert files.read(f"{store.location}/item/files/{weights.folder}/weights") == b"weights"
    with pytest.raises(SuremarkError, match="denied"):
        store.check_writable()

    client = assume(*(statement["Sid"] for statement in policy["Statement"]))
    files.write(f"{bucket}/scores/part", b"scores")
    client.delete_object(Bucket=name, Key="scores/part")
    assert files.listing(f"{bucket}/scores") == {}
    with pytest.raises(SuremarkError, match="denied"):
        files.write(f"{bucket}/data/train.csv", b"scores")
    with pytest.raises(ClientError, match="AccessDenied"):
        client.delete_object(Bucket=name, Key="models/.suremark")
