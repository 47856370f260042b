"""The real `ray job submit`, against a real S3 server."""

import os
import signal
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest
import yaml

from helpers import EASY_GATES, assert_same, assert_same_rows, held_back, read_csv, republish, upload, write_csv
from servers import eventually
from suremark import Client, Scorer, Store, SuremarkError, files
from suremark.scoring.bulk import Source, score_file
from suremark.scoring.parts import PART_ROWS
from suremark_cli.background import running_service
from suremark_training.jobs import cluster

DRAWING, TEXT = "dye-drawing", "dye-explanation"


@pytest.fixture(scope="module")
def bucket(new_bucket, drawing_file, text_file, small_vit, small_bert):
    bucket = new_bucket()
    for name, file, more in (
        ("drawing", drawing_file, {"backbone": str(small_vit), "views": 5}),
        ("text", text_file, {"backbone": str(small_bert), "folds": 2, "augmentation": "smote"}),
        ("broken", text_file, {"id": "broken", "data": "gone.csv"}),
    ):
        upload(file.parent, f"{bucket}/{name}")
        files.write(
            f"{bucket}/{name}/item.yaml",
            yaml.safe_dump(yaml.safe_load(file.read_text()) | more, sort_keys=False).encode(),
        )
    return bucket


def train_job(head, bucket, *names):
    return head.run(
        "train", *(f"{bucket}/{name}/item.yaml" for name in names), "--store", f"{bucket}/models", "--set", EASY_GATES
    )


@pytest.fixture(scope="module")
def first_job(head, bucket):
    return train_job(head, bucket, "drawing", "broken", "text")


@pytest.fixture(scope="module")
def trained(first_job, bucket):
    return Store(f"{bucket}/models")


def downloaded(location, tmp_path):
    (tmp_path / "downloaded.csv").write_bytes(files.read(location))
    return read_csv(tmp_path / "downloaded.csv")


def test_tasks_ask_for_a_share_of_a_gpu_where_there_are_gpus(monkeypatch):
    def sized(*nodes):
        total = {name: sum(node[name] for node in nodes) for name in nodes[0]}
        described = [{"Alive": True, "Resources": node} for node in nodes]
        ray = SimpleNamespace(is_initialized=lambda: True, cluster_resources=lambda: total, nodes=lambda: described)
        monkeypatch.setattr(cluster, "ray", ray)
        return cluster.Cluster.join(most_cpus=4)

    assert sized({"CPU": 8, "GPU": 1}, {"CPU": 8, "GPU": 1}) == cluster.Cluster({"num_cpus": 1, "num_gpus": 0.25}, 8)
    assert sized({"CPU": 0}, {"CPU": 3}, {"CPU": 3}) == cluster.Cluster({"num_cpus": 3}, 2)


def test_one_failed_item_fails_the_job_and_stops_no_other(first_job, trained):
    log, code = first_job
    assert code == 1 and "broken was not trained" in log and "gone.csv does not exist" in log, log
    assert {item: trained.live(item) for item in trained.items()} == {DRAWING: 1, TEXT: 1}
    assert trained.manifest(TEXT).validation["out_of_fold"]
    assert trained.manifest(TEXT).training.augmentation["melting"]["rows"] > 0


def test_submitting_again_does_not_redo_a_finished_item(head, bucket, trained):
    log, code = train_job(head, bucket, "text")
    assert code == 0 and trained.versions(TEXT) == [1], log


def test_augment_as_a_job(head, bucket, tmp_path):
    log, code = head.run("augment", f"{bucket}/text/item.yaml", "--method", "smote", "--out", f"{bucket}/rows.csv")
    assert code == 0, log
    assert {row["trait"] for row in downloaded(f"{bucket}/rows.csv", tmp_path)} == {"melting"}


def test_bulk_scoring_of_drawings_gives_a_local_runs_rows(head, bucket, trained, drawing_file, tmp_path):
    rows = [*read_csv(drawing_file.with_name("test.csv")), {"id": "lost", "image": "gone.png"}]
    files.write(source := f"{bucket}/drawing/new.csv", write_csv(tmp_path / "in.csv", rows).read_bytes())
    log, code = head.run("score", source, "--item", DRAWING, "--store", trained.location, "--out", f"{bucket}/out.csv")
    assert code == 0 and "1 error" in log, log
    score_file(Scorer(trained), Source(source), DRAWING, str(tmp_path / "local.csv"))
    assert_same_rows(downloaded(f"{bucket}/out.csv", tmp_path), read_csv(tmp_path / "local.csv"))


def test_a_job_goes_on_from_kept_work_and_a_killed_worker_loses_and_doubles_no_row(
    head, bucket, trained, text_file, tmp_path
):
    texts = [row["text"] for row in read_csv(text_file.with_name("train.csv"))]
    table = write_csv(tmp_path / "in.csv", [{"id": f"{k:05}", "text": texts[k % 300]} for k in range(3_000)])
    files.write(source := f"{bucket}/many.csv", table.read_bytes())
    scorer = Scorer(trained)
    score_file(scorer, Source(source), TEXT, str(tmp_path / "local.csv"))
    expected = read_csv(tmp_path / "local.csv")

    def first_part(responses):
        yield from (replace(result, runtime="kept") for result in scorer.stream(islice(responses, PART_ROWS)))
        raise KeyboardInterrupt

    stopped = SimpleNamespace(describe=scorer.describe, stream=first_part)
    with pytest.raises(KeyboardInterrupt):
        score_file(stopped, Source(source), TEXT, f"{bucket}/many-out.csv")
    expected[:PART_ROWS] = [row | {"runtime": "kept"} for row in expected[:PART_ROWS]]

    def busy_scorer():
        for process in psutil.Process(head.process.pid).children(recursive=True):
            try:
                title = " ".join(process.cmdline())
            except psutil.Error:
                continue
            if "BlockScorer" in title and title.strip().endswith(".submit"):
                return process
        return None

    with head.submit(
        "score", source, "--item", TEXT, "--store", trained.location, "--out", f"{bucket}/many-out.csv"
    ) as job:
        os.kill(eventually(busy_scorer, 120).pid, signal.SIGKILL)
        log = job.communicate(timeout=300)[0]
    assert job.returncode == 0, log
    assert not any(text in log for text in texts)
    assert_same_rows(downloaded(f"{bucket}/many-out.csv", tmp_path), expected)
    assert not files.is_folder(f"{bucket}/.many-out.csv.parts")


def test_the_service_scores_from_s3_and_outlasts_its_outage(minio, trained, drawing_file, text_file):
    batch = held_back(drawing_file, DRAWING)[:4] + held_back(text_file, TEXT)[:4]
    expected = Scorer(trained).score(batch)
    with running_service(trained.location) as service, Client(service.address) as client:
        assert_same(client.score(batch), expected)
        trained.promote(DRAWING, republish(trained, DRAWING).version)
        eventually(lambda: client.describe(DRAWING).version == 2, 20)  # nothing has been scored with it yet
        expected = Scorer(trained).score(batch)
        minio.stop()
        try:
            with pytest.raises(SuremarkError, match="Check AWS_ENDPOINT_URL"):
                trained.items()
            for _ in range(3):
                assert_same(client.score(batch), expected)
        finally:
            minio.start()
        trained.promote(TEXT, republish(trained, TEXT).version)
        eventually(lambda: client.score(batch[-1:])[0].version == 2, 20)
        assert client.score(batch[-1:])[0].traits
