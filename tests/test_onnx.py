"""ONNX Runtime against torch, and the standalone graph against the scorer."""

import json

import numpy as np
import onnxruntime
import pytest
import torch

from helpers import assert_same, held_back, probabilities
from suremark import Scorer, SuremarkError
from suremark.models import ngrams, onnx
from suremark.models.backbone import plain_features
from suremark.models.runtime import Runtime
from suremark.scoring.confidence import softmax
from suremark.scoring.export import export

DRAWING, TEXT = "dye-drawing", "dye-explanation"
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="module")
def reference(store):
    return Scorer(store, Runtime("cpu", "fp32"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
def test_one_graph_serves_every_item_as_torch_does_whatever_the_batch(store, reference, mixed_items, device):
    scorer = Scorer(store, Runtime(device, "fp32", "onnx"))
    results, expected = scorer.score(mixed_items), reference.score(mixed_items)
    assert {result.runtime for result in results} == {f"onnx-fp32-{device}"}
    tolerance = 1e-4 if device == "cpu" else 0.02
    assert_same(results, expected, tolerance)
    assert_same([scorer.score([response])[0] for response in mixed_items[::5]], expected[::5], tolerance)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_that_is_asked_for_and_not_obtained_is_an_error(monkeypatch):
    model = onnx.trace(torch.nn.Identity(), torch.exp, {"x": (torch.zeros(3), 1)}, "y")
    with pytest.raises(SuremarkError, match="could not start on CUDA"):
        onnx._open(model, Runtime("cuda", "fp32", "onnx"))
    monkeypatch.setenv("SUREMARK_DEVICE", "cuda")
    with pytest.raises(SuremarkError, match="asks for CUDA"):
        Runtime.detect()


def exported(store, item, tmp_path):
    export(store, item, None, str(tmp_path / "model.onnx"))
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    return onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])


def test_an_exported_drawing_item_gives_a_views_probabilities(store, reference, drawing_file, tmp_path):
    session, version = exported(store, DRAWING, tmp_path), reference.load(DRAWING)
    pages, adapter = (
        [s.input for s in version.screen.prepare(held_back(drawing_file, DRAWING)[:5], version.backbone)],
        version.predictor.adapter,
    )
    expected = softmax(adapter.logits(plain_features(version.backbone, pages, adapter), pages).numpy(), [3])
    inputs = {name: np.stack([getattr(page, name) for page in pages]) for name in ("pixels", "paper")}
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-3)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["suremark"])
    assert (facts["levels"], facts["threshold"]) == (version.manifest.item.levels, version.manifest.threshold)


@pytest.mark.parametrize("item", [TEXT, "other-text"], ids=["lora", "detectors"])
def test_an_exported_text_item_gives_the_scorers_probabilities(store, reference, text_file, tmp_path, item):
    session, responses = exported(store, item, tmp_path), held_back(text_file, item)[:5]
    texts = [response.text for response in responses]
    tokens = reference.load(item).backbone.tokenizer(texts, padding=True, return_tensors="np")
    bags = np.zeros((5, ngrams.BUCKETS), np.float32)
    for bag, text in zip(bags, texts, strict=True):
        bag[ngrams.buckets(text)] = 1
    inputs = {"input_ids": tokens["input_ids"], "attention_mask": tokens["attention_mask"] > 0, "ngrams": bags}
    expected = probabilities(reference.score(responses))
    np.testing.assert_allclose(session.run(None, inputs)[0].ravel(), expected, atol=1e-4)
