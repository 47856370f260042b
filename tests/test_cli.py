import getpass
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import pyarrow.parquet
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from helpers import EASY_GATES, ROOT, read_csv, suremark, write_csv
from suremark import Response
from suremark.scoring.bulk import Source, score_file
from suremark.v1 import scoring_pb2

DRAWING, TEXT = "dye-drawing", "dye-explanation"


def test_from_a_failed_gate_to_a_rollback(text_file, small_bert, tmp_path):
    def run(*arguments):
        return suremark(*arguments, env=os.environ | {"SUREMARK_STORE": str(tmp_path / "models")})

    settings = [f"--set={setting}" for setting in (f"backbone={small_bert}", "training.epochs=0", "augmentation=none")]
    done = run(
        "train", text_file, tmp_path / "absent.yaml", text_file, *settings, "--set", EASY_GATES, "--set", "gates.qwk=2"
    )
    assert done.returncode == 1 and "absent.yaml was not trained" in done.stderr
    assert "below the minimum of 2" in done.stdout and "Version 2 is not live" in done.stdout

    score = ["score", text_file.with_name("test.csv"), "--item", TEXT, "--out", tmp_path / "scores.csv"]
    done = run(*score)
    assert done.returncode == 1 and f"promote {TEXT} 2 --force" in done.stderr and "Traceback" not in done.stderr
    done = run(*score, "--version", 1)
    assert done.returncode == 0 and "not the live one" in done.stderr and "0 unscorable, 0 error" in done.stdout

    assert run("models", "promote", TEXT, 1).returncode == 1
    assert run("models", "promote", TEXT, 1, "--force").returncode == 0
    assert run("models", "promote", TEXT, 2, "--force", "--reason", "for a pilot").returncode == 0
    assert "Version 1" in run("models", "rollback", TEXT).stdout
    assert run("models", "list").stdout.splitlines()[2].split()[:3] == [TEXT, "1", "live"]
    assert f"promote to version 2 (forced) by {getpass.getuser()}: 'for a pilot'" in run("models", "show", TEXT).stdout
    assert run("models", "revise", TEXT, 2, "--set", "gates.qwk=-1").returncode == 0
    assert "passed, with looser limits" in run("models", "list").stdout.splitlines()[4]


def test_missing_and_unreadable_files_fail_their_own_rows(scorer, drawing_file, tmp_path):
    shutil.copy(drawing_file.parent / "images/test-000.png", tmp_path / "lies.jpg")
    (tmp_path / "junk.png").write_text("junk")
    images = ["gone.png", "lies.jpg", "junk.png", "", ".", ".\\lies.jpg"]
    table = write_csv(tmp_path / "in.csv", [{"ID": f"={k}", "Image": name} for k, name in enumerate(images)])
    counts = score_file(scorer, Source(str(table)), DRAWING, str(tmp_path / "out.csv"))
    rows = read_csv(tmp_path / "out.csv")
    assert [row["id"] for row in rows] == [f"'={k}" for k in range(6)] and counts["error"] == 4
    failed = [row for row in rows if row["decision"] == "error"]
    assert [row["reason"] for row in failed] == ["missing_file", "unreadable", "missing_file", "unreadable"]
    assert "gone.png" in rows[0]["detail"] and not any(row["score"] or row["score_suggested"] for row in failed)
    assert {row["version"] for row in rows} == {"1"}
    assert rows[1]["sha256"] == rows[5]["sha256"] != ""


def test_a_row_without_its_image_keeps_its_place_and_its_read_behind_mark(scorer, tmp_path):
    table = write_csv(tmp_path / "in.csv", [{"id": k, "image": "gone.png"} for k in range(300)])
    score_file(scorer, Source(str(table)), DRAWING, str(tmp_path / "out.csv"))
    sent = scorer.score(Response(str(k), DRAWING) for k in range(300))
    found = [(row["id"], row["read_behind"] == "true") for row in read_csv(tmp_path / "out.csv")]
    assert found == [(result.id, result.read_behind) for result in sent] and any(marked for _, marked in found)


def test_every_output_format_has_the_same_rows(scorer, text_file, tmp_path):
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        score_file(scorer, Source(str(text_file.with_name("test.csv"))), TEXT, str(tmp_path / name))
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == lines
    as_text = [{k: "" if v is None else json.dumps(v).strip('"') for k, v in row.items()} for row in lines]
    assert read_csv(tmp_path / "out.csv") == as_text and len(lines) == 40


def test_a_folder_of_real_science_drawings_is_read_without_error(scorer, shared_data, tmp_path):
    score_file(scorer, Source(str(shared_data / "science-drawings")), DRAWING, str(tmp_path / "out.csv"))
    rows = read_csv(tmp_path / "out.csv")
    assert len(rows) == 6 and all(row["score_suggested"] for row in rows) and rows[0]["id"] == "0_50865"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupted_score_leaves_no_file(store, tmp_path, number):
    table = write_csv(tmp_path / "in.csv", [{"id": k, "text": "the dye spreads"} for k in range(200_000)])
    arguments = ["score", table, "--item", TEXT, "--store", store.location, "--out", tmp_path / "out.csv"]
    heed = partial(signal.signal, number, signal.SIG_DFL)  # a shell's background jobs ignore it
    command = [sys.executable, "-m", "suremark_cli", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        assert "Scoring" in process.stderr.readline()
        process.send_signal(number)
        assert process.wait(30) > 0 and "Traceback" not in process.stderr.read()
    assert sorted(os.listdir(tmp_path)) == [".out.csv.parts", "in.csv"]


def test_the_stubs_match_the_proto(tmp_path):
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", f"-o{tmp_path}/set", "suremark/v1/scoring.proto"]
    subprocess.run(command, cwd=ROOT, check=True)
    (compiled,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in compiled.message_type:
        for field in [*message.field, *(field for entry in message.nested_type for field in entry.field)]:
            field.ClearField("json_name")  # stubs leave the default ones out
    assert compiled.SerializeToString() == scoring_pb2.DESCRIPTOR.serialized_pb
