"""Loading models, from a cache that starts empty or half filled."""

import os
import subprocess
import sys

import pytest

from helpers import EASY_GATES, suremark
from suremark import Store, SuremarkError
from suremark.models import hub
from suremark.screens.safety import ENCODERS

ENCODER, COMMIT = ENCODERS[0], hub.PINNED[ENCODERS[0]]  # the synthetic item's


def test_from_a_half_filled_cache_an_item_trains_and_then_scores_with_no_network(text_file, tmp_path):
    online = os.environ | {"HF_HOME": str(tmp_path / "cache"), "SUREMARK_STORE": str(tmp_path / "models")}
    # The safety screen's large encoder is not downloaded a second time.
    large = hub.fetch(ENCODERS[1]).folder.parents[1]
    (tmp_path / "cache/hub").mkdir(parents=True)
    (tmp_path / "cache/hub" / large.name).symlink_to(large)
    half = f"import huggingface_hub as hub; hub.hf_hub_download({ENCODER!r}, 'config.json')"
    subprocess.run([sys.executable, "-c", half], env=online, check=True)
    done = suremark("train", text_file, "--set=training.epochs=0", f"--set={EASY_GATES}", env=online)
    assert done.returncode == 0 and f"{ENCODER}@{COMMIT}" in done.stdout, done.stderr
    manifest = Store(tmp_path / "models").manifest("dye-explanation")
    assert manifest.model.revision == COMMIT
    assert list(manifest.training.augmentation["melting"]["comparison"]) == ["weighting", "smote", "ease"]

    # Any request would now fail, and the cache's newest commit is another one.
    (reference,) = (tmp_path / "cache").rglob("refs/main")
    reference.write_text("0" * 40)
    cut_off = online | {"HF_ENDPOINT": "http://127.0.0.1:9"}
    score = ["score", text_file.with_name("test.csv"), "--item=dye-explanation", f"--out={tmp_path}/scores.csv"]
    assert "0 error" in suremark(*score, env=cut_off).stdout
    assert suremark("download", "--store", tmp_path / "models", env=cut_off).stdout.split()[0] == f"{ENCODER}@{COMMIT}"


def test_a_name_takes_its_pinned_commit_and_a_folder_has_none(small_bert):
    assert hub.fetch(ENCODER) == hub.fetch(f"{ENCODER}@{COMMIT}")
    assert hub.fetch(str(small_bert)) == hub.Pretrained(str(small_bert), None, small_bert)


def test_pickled_weights_are_asked_for_where_they_may_be_all_that_there_is(monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    scibert, wanted = ["config.json", "vocab.txt", "pytorch_model.bin"], []

    def download(name, revision, **patterns):
        wanted.extend(filter_repo_objects([*scibert, "flax_model.msgpack", "onnx/config.json"], **patterns))
        return "/cache/snapshots/abc"

    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", download)
    assert str(hub.fetch("allenai/scibert_scivocab_uncased")) == "allenai/scibert_scivocab_uncased@abc"
    assert wanted == scibert


def test_a_mistyped_folder_gets_a_clear_error():
    with pytest.raises(SuremarkError, match=r"Cannot download the model /no/such/folder .* name a folder"):
        hub.fetch("/no/such/folder")
