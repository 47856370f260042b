"""Small random backbones and items trained on them. They test the machinery; benchmarks measure accuracy."""

import os
import secrets
import shutil
import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from hypothesis import settings

from helpers import EASY_GATES, held_back
from servers import Minio, ray_head
from stand_in import StandIn
from suremark import Scorer, Store, load_item
from suremark.api import wire
from suremark.v1.scoring_pb2_grpc import ScoringStub, add_ScoringServicer_to_server
from suremark_cli.background import running_service
from suremark_training.data import synthetic_items

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
for variable in ("SUREMARK_STORE", "SUREMARK_PRECISION", "SUREMARK_RUNTIME", "SUREMARK_DEVICE", "SUREMARK_API_KEY"):
    os.environ.pop(variable, None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SLOWEST = ("test_jobs", "test_gaming", "test_training", "test_augmentation", "test_service", "test_hub", "test_cli")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(scope="session", autouse=True)
def remembered_alerts():
    """Dozens of tests train on one table. The safety screen reads it once, unless its heads or its runtime differ."""
    from suremark.screens.safety import SafetyScreen

    read, known = SafetyScreen.alerts, {}

    def alerts(screen, texts):
        heads = [stage.adapter.head["weight"].numpy().tobytes() for stage in (screen.small, screen.large)]
        if (key := (screen.small.encoder.runtime, *heads, *texts)) not in known:
            known[key] = read(screen, texts)
        return list(known[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SafetyScreen, "alerts", alerts)
        yield


@pytest.fixture
def without_tricks(monkeypatch):
    """For tests of something else: making and trying tricks takes most of a small item's training."""
    from suremark_training.fitting.fitter import Fitter

    monkeypatch.setattr(Fitter, "_lessons", lambda *_: None)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SUREMARK_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the outside data sets are absent; set SUREMARK_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def small_vit(tmp_path_factory):
    import timm
    import torch

    torch.manual_seed(0)
    folder, shape = tmp_path_factory.mktemp("vit"), {"embed_dim": 48, "depth": 3, "num_heads": 3, "img_size": 112}
    timm.models._hub.save_for_hf(
        timm.create_model("vit_tiny_patch16_224", **shape), folder, model_args=shape, safe_serialization=True
    )
    return folder


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    """Shaped like SciBERT's folder: a vocabulary, pickled weights, and no tokenizer settings."""
    import torch
    import transformers

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("bert")
    phrases = str([synthetic_items.PLAIN, synthetic_items.IDEAS, synthetic_items.WORDS, synthetic_items.HEDGES])
    words = sorted({word.strip(string.punctuation) for word in phrases.split()} - set(string.ascii_lowercase) - {""})
    letters = [prefix + c for prefix in ("", "##") for c in string.ascii_lowercase + string.digits]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", *letters, *words]
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=128, **shape)
    config.save_pretrained(folder)
    torch.save(transformers.BertForPreTraining(config).state_dict(), folder / "pytorch_model.bin")
    return folder


@pytest.fixture(scope="session")
def drawing_file(tmp_path_factory):
    return synthetic_items.drawing_item(tmp_path_factory.mktemp("drawing"), train=200, test=24)


@pytest.fixture(scope="session")
def text_file(tmp_path_factory):
    return synthetic_items.text_item(tmp_path_factory.mktemp("text"), train=300, test=40)


@pytest.fixture(scope="session")
def drawing_item(drawing_file, small_vit):
    basics = [f"backbone={small_vit}", EASY_GATES, "training={epochs: 10, learning_rate: 0.005}"]
    return lambda *more: load_item(drawing_file, [*basics, *more])


@pytest.fixture(scope="session")
def text_item(text_file, small_bert):
    basics = [f"backbone={small_bert}", EASY_GATES, "augmentation=weighting", "alerts=[purple emergency]"]
    return lambda *more: load_item(text_file, [*basics, *more])


@pytest.fixture(scope="session")
def store(tmp_path_factory, drawing_item, text_item):
    """Two live items of each kind. Tests that change a store work on a copy."""
    from suremark_training.train import train

    store = Store(tmp_path_factory.mktemp("store"))
    for item in (
        drawing_item(),
        drawing_item("id=other-drawing", "seed=1", "training.rank=4", "training.epochs=2"),
        text_item(),
        text_item("id=other-text", "seed=1", "training.epochs=0"),
    ):
        assert train(item, store).live
    return store


@pytest.fixture(scope="session")
def scorer(store):
    return Scorer(store)


@pytest.fixture(scope="session")
def mixed_items(drawing_file, text_file):
    """Ten responses to each item in the store."""
    files = {
        "dye-drawing": drawing_file,
        "other-drawing": drawing_file,
        "dye-explanation": text_file,
        "other-text": text_file,
    }
    return [response for item, file in files.items() for response in held_back(file, item)[:10]]


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("MinIO is not installed, so S3 and Ray jobs are not tested")
    server = Minio(tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.settings.items():
            patch.setenv(name, value)
        server.start()
        yield server
        server.stop()


@pytest.fixture(scope="module")
def head(minio):
    with ray_head("--num-cpus=2") as head:
        yield head


@pytest.fixture(scope="session")
def new_bucket(minio):
    import boto3

    def new_bucket():
        name = f"test-{secrets.token_hex(4)}"
        boto3.client("s3").create_bucket(Bucket=name)
        return f"s3://{name}"

    return new_bucket


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    """An empty place in each kind of storage."""
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("new_bucket")()


@pytest.fixture
def scorers(monkeypatch):
    monkeypatch.setenv("SUREMARK_SCORER_SECRET", "secret")
    server, stand_in = grpc.server(ThreadPoolExecutor(32), options=wire.CHANNEL_OPTIONS[:1]), StandIn()
    add_ScoringServicer_to_server(stand_in, server)
    stand_in.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield stand_in
    server.stop(0)


@pytest.fixture
def start(store, scorers):
    """Starts the real router process in front of the stand-in."""
    with ExitStack() as stack:

        def start(*options, location=store.location):
            service = stack.enter_context(running_service(location, "--scorers", scorers.address, *map(str, options)))
            return service, ScoringStub(stack.enter_context(grpc.insecure_channel(service.address)))

        yield start
        scorers.released.set()
