"""Find a pretrained model's files: a folder that the user named, or one commit of a model on the Hugging Face hub.

Every model is loaded from the folder that `fetch` returns, so no loader goes online or looks at a cache by itself.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, utils

from suremark.errors import SuremarkError
from suremark.names import with_revision

# With telemetry on, the hub's client makes requests of its own.
constants.HF_HUB_DISABLE_TELEMETRY = True
utils.logging.set_verbosity_error()
utils.disable_progress_bars()  # they would be drawn even when everything is cached

# The commits of the models that Suremark names by default.
PINNED = {
    "timm/vit_base_patch16_clip_224.openai": "977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k": "063c6c38a5d8510b2e57df480445e94b231dad2c",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k": "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "sentence-transformers/paraphrase-multilingual-mpnet-base-v2": "4328cf26390c98c5e3c738b4460a05b95f4911f5",
}
FILES = ("*.json", "*.txt", "*.model", "*.safetensors")  # settings, vocabularies and weights
PICKLED_WEIGHTS = "pytorch_model*.bin"  # all that some models have, such as SciBERT; the pinned ones do not need it


@dataclass(frozen=True)
class Pretrained:
    name: str  # on the hub, or a folder's path
    revision: str | None  # the hub's commit; a folder has none
    folder: Path

    def __str__(self) -> str:
        return with_revision(self.name, self.revision)


def fetch(reference: str) -> Pretrained:
    """`reference` is a folder, `NAME@REVISION`, or a name alone, which takes its pinned commit or else its newest."""
    if os.path.isdir(reference):
        return Pretrained(reference, None, Path(reference))
    name, _, revision = reference.partition("@")
    try:
        folder = huggingface_hub.snapshot_download(
            name,
            revision=revision or PINNED.get(name),
            allow_patterns=[*FILES] if name in PINNED else [*FILES, PICKLED_WEIGHTS],
            ignore_patterns="*/*",  # exports for other runtimes
        )
    except Exception as error:  # the hub's client and its HTTP library share no type of error
        raise SuremarkError(
            f"Cannot download the model {reference} ({first_line(error)}). Check its name and the connection to the "
            "model hub, or name a folder that holds it."
        ) from error
    return Pretrained(name, Path(folder).name, Path(folder))  # the cache names each folder after its commit


def cached_revision(name: str) -> str | None:
    """The commit that this machine got when it last asked the hub for the model's newest."""
    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    except ValueError:  # the name is a folder's, which the hub does not take
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
