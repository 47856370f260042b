"""What a user could assemble from the same libraries: the papers' recipes, and tuned stock pipelines.

Each goes from encoded bytes or text to probabilities. Their weights are random, which does not change their speed.
"""

import io
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import peft
import timm
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms import v2

from suremark.models.runtime import Runtime

VIEWS, CATEGORIES, LEVELS, BATCH = 20, 11, 3, 16
RECIPE, STOCK, ONNX = "The paper's recipe", "Stock torch", "Stock ONNX Runtime"

Pipeline = Callable[[Sequence[Any]], object]
_AS_TENSOR = v2.Compose([v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.5] * 3)])
_VIEW = v2.Compose([v2.RandomResizedCrop(224, scale=(0.85, 1)), v2.RandomRotation(6, fill=255), _AS_TENSOR])


def seconds(pipeline: Pipeline, inputs: Sequence[Any]) -> float:
    started = time.perf_counter()
    pipeline(inputs)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def fastest(candidates: Iterable[Pipeline], sample: Sequence[Any]) -> Pipeline:
    return min(candidates, key=lambda pipeline: min(seconds(pipeline, sample) for _ in range(2)))


def drawing_recipe(backbone: str, at: Runtime, _: Sequence[bytes]) -> Pipeline:
    """timm with unmerged LoRA in fp32, and 20 torchvision views of each drawing in one batch."""
    model = _with_lora(backbone).to(at.device)

    @torch.inference_mode()
    def score(files: Sequence[bytes]) -> object:
        batches = (torch.stack([_VIEW(image) for _ in range(VIEWS)]) for image in map(_opened, files))
        return [model(views.to(at.device)).softmax(1).mean(0).cpu() for views in batches]

    return score


def drawing_stock(backbone: str, at: Runtime, sample: Sequence[bytes], compiled: bool = False) -> Pipeline:
    """Merged weights at our precision, decoding in a pool, views made in one operation, and the faster attention."""

    def pipeline(fused: bool) -> Pipeline:
        model = _with_lora(backbone, fused).merge_and_unload().to(at.device, at.dtype)
        return partial(_batched_views, torch.compile(model) if compiled else model, at)

    return fastest(map(pipeline, (True, False)), sample[:1])


def drawing_onnx(backbone: str, at: Runtime, _: Sequence[bytes]) -> Pipeline:
    """The same in ONNX Runtime, in fp32: on a CPU it has no bf16, and its int8 changes too many levels."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    graph = torch.onnx.export(
        _with_lora(backbone).merge_and_unload(), (torch.zeros(VIEWS, 3, 224, 224),), verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph.model_proto.SerializeToString(), options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return partial(
        _batched_views, lambda x: torch.from_numpy(session.run(None, {name: x.numpy()})[0]), Runtime("cpu", "fp32")
    )


def text_recipe(backbone: str, at: Runtime, _: Sequence[str]) -> Pipeline:
    """One fp32 classifier for each category, on batches of 16 in arrival order."""
    return _classifiers(backbone, at, CATEGORIES, BATCH, dtype=torch.float32, num_labels=2)


def text_stock(backbone: str, at: Runtime, sample: Sequence[str]) -> Pipeline:
    """One multi-label classifier at our precision, on batches of 32 in arrival order, with the faster attention."""
    build = partial(_classifiers, backbone, at, 1, 32, dtype=at.dtype, num_labels=CATEGORIES)
    return fastest((build(attn_implementation=name) for name in ("sdpa", "eager")), sample[:32])


def training_recipe(backbone: str, at: Runtime, _: Sequence[bytes]) -> Pipeline:
    """One epoch of peft in fp32, with a torchvision view of each drawing."""
    return _epoch(_with_lora(backbone).to(at.device), Runtime(at.device, "fp32"), lambda file: _VIEW(_opened(file)))


def training_stock(backbone: str, at: Runtime, sample: Sequence[bytes]) -> Pipeline:
    """The frozen weights at our precision, under autocast, on drawings that were decoded and shrunk beforehand."""
    small = {file: _opened(file).resize((224, 224)) for file in sample}

    def pipeline(fused: bool) -> Pipeline:
        model = _with_lora(backbone, fused).to(at.device)
        for parameter in model.parameters():
            parameter.data = parameter.data if parameter.requires_grad else parameter.data.to(at.dtype)
        return _epoch(model, at, lambda file: _VIEW(small[file]))

    return fastest(map(pipeline, (True, False)), sample[: BATCH // 2])


def _with_lora(backbone: str, fused: bool = True) -> Any:
    network = timm.create_model(backbone, num_classes=LEVELS)
    for block in network.blocks:
        block.attn.fused_attn = fused
    return peft.get_peft_model(network, peft.LoraConfig(r=16, target_modules=["qkv"], modules_to_save=["head"])).eval()


def _opened(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file)).convert("RGB")


@torch.inference_mode()
def _batched_views(model: Callable[[Tensor], Tensor], at: Runtime, files: Sequence[bytes]) -> object:
    together = 16 if at.device == "cuda" else 1
    transforms = at.put(torch.eye(2, 3) + 0.05 * torch.randn(VIEWS, 2, 3))
    grid = F.affine_grid(transforms, [VIEWS, 3, 224, 224], align_corners=False).repeat(together, 1, 1, 1)
    results = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pages = pool.map(lambda file: v2.functional.pil_to_tensor(_opened(file).resize((224, 224))), files)
        for start in range(0, len(files), together):
            batch = at.put(torch.stack([next(pages) for _ in files[start : start + together]])) / 127.5 - 1
            views = F.grid_sample(batch.repeat_interleave(VIEWS, 0), grid[: len(batch) * VIEWS], align_corners=False)
            results.append(model(views.to(at.dtype)).softmax(1).unflatten(0, (-1, VIEWS)).mean(1))
    return torch.cat(results).cpu()


def _classifiers(backbone: str, at: Runtime, count: int, size: int, **options: Any) -> Pipeline:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    models = [load(backbone, **options).eval().to(at.device) for _ in range(count)]

    @torch.inference_mode()
    def score(texts: Sequence[str]) -> object:
        parts = (list(texts[k : k + size]) for k in range(0, len(texts), size))
        batches = (tokenizer(part, padding=True, return_tensors="pt").to(at.device) for part in parts)
        return [model(**batch).logits.sigmoid().cpu() for batch in batches for model in models]

    return score


def _epoch(model: Any, at: Runtime, view: Callable[[bytes], Tensor]) -> Pipeline:
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], fused=True)

    def train(files: Sequence[bytes]) -> None:
        for start in range(0, len(files), BATCH):
            views = at.put(torch.stack([view(file) for file in files[start : start + BATCH]]))
            with torch.autocast(at.device, torch.bfloat16, enabled=at.precision == "bf16"):
                loss = F.cross_entropy(model(views), torch.arange(len(views), device=at.device) % LEVELS)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
