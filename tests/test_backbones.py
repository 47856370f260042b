"""Our forward passes against the libraries' own, on real pretrained weights."""

import random
import subprocess
import sys

import peft
import pytest
import sentencepiece
import timm
import torch
import transformers

from helpers import encoded
from suremark import SuremarkError
from suremark.inputs.drawings import decode, to_page
from suremark.models import hub
from suremark.models.adapter import Adapter
from suremark.models.backbone import plain_features
from suremark.models.families import FAMILIES, hub_reference, load_backbone
from suremark.models.hyperparameters import Hyperparameters
from suremark.models.runtime import Runtime
from suremark.models.views import fixed_views
from suremark_training.data.synthetic_items import draw_diffusion
from suremark_training.fitting.adapters import fit
from suremark_training.fitting.examples import Examples
from suremark_training.fitting.loss import Scale

VIT, ENCODER = "vit_tiny_patch16_224", "sentence-transformers/all-MiniLM-L6-v2"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PAGES = [to_page(decode(encoded(draw_diffusion(k % 3, random.Random(k)))), 224) for k in range(4)]
NAMES = ["one", "two", "two", "one"]


def timm_model():
    folder = hub.fetch(hub_reference("vit", VIT)).folder
    return timm.create_model(
        VIT, pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": folder / "model.safetensors"}
    )


def with_two_adapters(network, layers):
    """peft's own model, and its two random adapters as our data."""
    torch.manual_seed(0)
    configs = [peft.LoraConfig(r=r, lora_alpha=4, target_modules=layers, init_lora_weights=False) for r in (16, 8)]
    model = peft.get_peft_model(network, configs[0], adapter_name="one")
    model.add_adapter("two", configs[1])
    modules = {layer: network.get_submodule(layer) for layer in layers}
    adapters = {
        name: {
            k: (m.lora_A[name].weight.data, m.lora_B[name].weight.data * m.scaling[name]) for k, m in modules.items()
        }
        for name in ("one", "two")
    }
    return model.eval(), adapters


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_packed_drawings_with_mixed_adapters_match_peft(device):
    runtime = Runtime(device, "fp32")
    ours = load_backbone("vit", VIT, runtime)
    theirs, loras = with_two_adapters(timm_model(), ours.lora_layers)
    adapters = {name: Adapter(lora, skip_blank=False).to(runtime) for name, lora in loras.items()}
    pixels = torch.stack([torch.tensor(page.pixels) for page in PAGES]).permute(0, 3, 1, 2) / 127.5 - 1

    expected = theirs(pixels, adapter_names=NAMES)
    found = ours.features(PAGES, [adapters[name] for name in NAMES], [0] * 4)
    torch.testing.assert_close(found[:, :192], expected, atol=5e-3, rtol=0)
    assert (expected - theirs(pixels, adapter_names=["two", "one", "one", "two"])).abs().max() > 0.5


@torch.no_grad()
def test_skipping_blank_patches_is_timm_on_the_inked_ones():
    ours = load_backbone("vit", VIT, Runtime("cpu", "fp32"))
    network = timm_model().eval()
    for page, found in zip(PAGES, ours.features(PAGES, [Adapter()] * 4, [0] * 4), strict=True):
        pixels = torch.tensor(page.pixels).permute(2, 0, 1)[None]
        inked = torch.nn.functional.max_pool2d(255.0 - pixels, 16).amax(1).flatten() > 20
        tokens = network._pos_embed(network.patch_embed(pixels / 127.5 - 1))[:, [True, *inked.tolist()]]
        assert 5 < inked.sum() < 120
        torch.testing.assert_close(found[:192], network.norm(network.blocks(tokens))[0, 0], atol=5e-3, rtol=0)


@torch.no_grad()
def test_clips_architecture_gives_timms_class_token_and_means_from_four_depths(tmp_path):
    torch.manual_seed(0)
    shape = {"embed_dim": 48, "num_heads": 3}
    theirs = timm.create_model("vit_base_patch16_clip_224", num_classes=0, **shape).eval()
    timm.models._hub.save_for_hf(theirs, tmp_path, model_args=shape, safe_serialization=True)
    (tmp_path / "model.safetensors").rename(tmp_path / "open_clip_model.safetensors")
    mean, std = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    pixels = (torch.tensor(PAGES[0].pixels).permute(2, 0, 1)[None] / 255 - mean) / std
    tokens = [theirs.blocks[:k](theirs.norm_pre(theirs._pos_embed(theirs.patch_embed(pixels)))) for k in range(12)]
    means = [theirs.blocks[k].norm1(tokens[k]).mean(1) for k in (6, 4, 8, 10)]
    ours = load_backbone("vit", str(tmp_path), Runtime("cpu", "fp32"))
    found = plain_features(ours, PAGES[:1], Adapter(skip_blank=False))
    torch.testing.assert_close(found, torch.cat([theirs(pixels), *means], dim=1), atol=2e-3, rtol=0)


def test_blank_is_relative_to_the_colour_of_the_page():
    ours, light = load_backbone("vit", VIT, Runtime("cpu", "fp32")), draw_diffusion(0, random.Random(0))
    pages = [to_page(image, 224) for image in (light, light.point(lambda v: 255 - v))]
    _, _, (on_white, on_black) = ours.tokens(pages, fixed_views([3, 3]), [True, True])
    assert on_white == on_black < 100


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_texts_with_mixed_adapters_match_peft(device):
    runtime = Runtime(device, "fp32")
    ours = load_backbone("encoder", ENCODER, runtime)
    theirs, loras = with_two_adapters(
        transformers.AutoModel.from_pretrained(hub.fetch(ENCODER).folder), ours.lora_layers
    )
    adapters = {name: Adapter(lora).to(runtime) for name, lora in loras.items()}
    passages = ours.passages(["It spreads.", "The dye melts.", "Hot particles move faster " * 9, "None"])

    found = ours.features(passages, [adapters[name] for name in NAMES], [0] * 4)
    for passage, name, features in zip(passages, NAMES, found, strict=True):
        states = theirs(input_ids=torch.tensor([passage.tokens]), adapter_names=[name]).last_hidden_state[0]
        torch.testing.assert_close(features, torch.cat([states.mean(0), states.amax(0)]), atol=2e-3, rtol=0)
    assert len(ours.passages(["word " * 700])[0].tokens) == 702 > ours.window == 512


def test_a_folder_shaped_like_scibert_takes_its_window_from_the_model(small_bert):
    backbone = load_backbone("encoder", str(small_bert), Runtime.detect())
    assert backbone.window == 128
    assert backbone.tokenizer.unk_token_id not in backbone.passages(["The DYE spreads"])[0].tokens


SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
ARCHITECTURES = {
    "roberta": SMALL,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64},
    "electra": SMALL,
    "mpnet": SMALL,
    "deberta-v2": SMALL | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "share_att_key": True},
    "modernbert": SMALL,
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2},
    "llama": SMALL | {"num_key_value_heads": 1},
    "xlnet": {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64},
}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_other_encoders_fit_and_give_the_features_that_transformers_does(architecture, precision, small_bert, tmp_path):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(small_bert)
    shape = ARCHITECTURES[architecture] | {"vocab_size": len(tokenizer), "pad_token_id": 0}
    theirs = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(architecture, **shape)).eval()
    theirs.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    ours = load_backbone("encoder", str(tmp_path), Runtime("cpu", precision))
    assert ours.window >= 500 and torch.bfloat16 not in {buffer.dtype for buffer in ours.network.buffers()}

    passages = ours.passages(["the dye melts", "the dye spreads in the cup " * 3] * 4)
    for passage, found in zip(passages[:2], plain_features(ours, passages, Adapter()), strict=False):
        states = getattr(theirs, "encoder" if architecture == "t5" else "forward")(torch.tensor([passage.tokens]))[0][0]
        expected = torch.cat([states.mean(0), states.amax(0)])
        torch.testing.assert_close(found, expected, atol=1e-4 if precision == "fp32" else 0.1, rtol=0)
    examples = Examples(passages, torch.tensor([[[0, torch.nan]], [[1, torch.nan]]] * 4), [Scale(2, True)], range(8))
    adapter = fit(ours, examples, Hyperparameters(epochs=4, learning_rate=1e-3), Adapter(), seed=0)[-1]
    logits = adapter.logits(plain_features(ours, passages, adapter.to(ours.runtime)), passages)
    assert logits.argmax(1).tolist() == [0, 1] * 4
    if (architecture, precision) == ("t5", "fp32"):  # the default's
        traced = load_backbone("encoder", str(tmp_path), Runtime("cpu", precision, "onnx"))
        torch.testing.assert_close(
            *(plain_features(one, passages, adapter) for one in (traced, ours)), atol=1e-4, rtol=0
        )


def test_a_decoder_language_model_learns_with_lora_and_needs_no_padding_token():
    ours = load_backbone("encoder", "HuggingFaceTB/SmolLM2-135M", Runtime("cpu", "fp32"), fingerprinted=False)
    assert ours.tokenizer.pad_token_id is None
    said = [f"The {thing} {verb}" for thing in ("dye", "ink", "red paint") for verb in ("melts.", "spreads in water.")]
    passages, labels = ours.passages(said), torch.tensor([[[0, torch.nan]], [[1, torch.nan]]] * 2)
    examples = Examples(passages[:4], labels, [Scale(2, True)], range(4))
    adapter = fit(ours, examples, Hyperparameters(epochs=3, learning_rate=2e-4), Adapter(), seed=0)[-1]
    features = plain_features(ours, passages, adapter)
    assert adapter.logits(features, passages).argmax(1).tolist() == [0, 1] * 3
    assert len(adapter.lora) == 30 * 7 and all(b.any() for _, b in adapter.lora.values())

    states = transformers.AutoModel.from_pretrained(ours.pretrained.folder, dtype=torch.float32)(
        torch.tensor([passages[0].tokens])
    )[0][0]
    frozen = plain_features(ours, passages, Adapter())[0]
    torch.testing.assert_close(frozen, torch.cat([states.mean(0), states.amax(0)]), atol=2e-3, rtol=0)
    assert (frozen - features[0]).abs().max() > 0.01


def test_a_vocabulary_in_sentencepieces_format_alone_is_read(tmp_path):
    """DeBERTa-v3 is published so."""
    lines = iter(["the dye spreads in the cup", "hot particles move faster"] * 9)
    with open(tmp_path / "spm.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, vocab_size=23, minloglevel=2
        )
    transformers.AutoModel.from_config(transformers.DebertaV2Config(vocab_size=64, **SMALL)).save_pretrained(tmp_path)
    backbone = load_backbone("encoder", str(tmp_path), Runtime("cpu", "fp32"))
    assert backbone.tokenizer.decode(backbone.passages(["the cup"])[0].tokens, skip_special_tokens=True) == "the cup"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_without_a_backbone_gets_a_clear_error(family, tmp_path):
    with pytest.raises(SuremarkError, match="Cannot load the backbone"):
        load_backbone(family, str(tmp_path), Runtime.detect())


def test_the_client_and_the_router_load_neither_torch_nor_ray():
    code = "from suremark import Client; import suremark_cli, suremark_services.router.server, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "grpc" in loaded
    assert not {"torch", "ray"} & set(loaded)
