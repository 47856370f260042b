"""The Helm chart against a real Kubernetes API server, and the alert rules against promtool."""

import json
import subprocess

import pytest
import trustme
import urllib3
import yaml
from ray.serve.schema import ServeDeploySchema

from helpers import ROOT, needs, rendered
from servers import eventually, free_port, running

REQUIRED = ["--set=image=suremark:test", "--set=store=s3://scoring/models"]
EVERYTHING = [
    "--set=retraining.items={s3://scoring/a.yaml},retraining.arguments={--promote},backbones.claim=backbones",
    "--set=router.mutualTls=true,secrets.aws=aws,env.AWS_REGION=us-east-1,runtime=onnx",
    "--set=workerGroups.spare.minReplicas=0,workerGroups.spare.maxReplicas=2,workerGroups.spare.cpus=4",
    "--set=workerGroups.spare.gpus=1,workerGroups.spare.memory=8Gi",
]
WITHOUT_GPUS = [f"--values={ROOT}/helm/values-cpu.yaml", "--set=router.behindMesh=true,backbones.offline=true"]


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
    ("name", "values"), [("a-release-whose-name-is-too-long-for-kuberay-itself", EVERYTHING), ("cpu", WITHOUT_GPUS)]
)
def test_helm_installs_the_chart_under_strict_validation(cluster, name, values):
    api, options = cluster
    command = ["helm", "install", name, ROOT / "helm", "--server-side=true", *REQUIRED, *values, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    services = "/apis/ray.io/v1/namespaces/default/rayservices"
    installed = api("GET", f"{services}/{name[:32].rstrip('-')}").json()
    assert installed["spec"]["serveService"]["spec"]["clusterIP"] == "None"
    assert installed["spec"]["rayClusterConfig"]["authOptions"]["mode"] == "token"
    assert ("nvidia.com/gpu" in json.dumps(installed["spec"])) == (name != "cpu")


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
    for config in (chart["RayService"][0]["spec"]["serveConfigV2"], (ROOT / "deploy/serve.yaml").read_text()):
        applications = ServeDeploySchema.model_validate(yaml.safe_load(config)).applications
        assert [(a.name, a.deployments[0].ray_actor_options.num_gpus) for a in applications] == [
            ("drawing", 0.5),
            ("text", 0.5),
        ]


@pytest.mark.parametrize(
    ("setting", "named"),
    [("store=models", "store"), ("router.replicas=3", "replicas"), ("retraining.items={a;b}", "a shell would read")],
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
