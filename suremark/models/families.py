"""The families of backbone. Each is one module, imported only when it is needed, since its library takes seconds."""

import os
from importlib import import_module

from suremark.errors import SuremarkError
from suremark.models import hub
from suremark.models.backbone import Backbone
from suremark.models.runtime import Runtime
from suremark.names import with_revision

# Each module has `hub_name(name)` and `load(pretrained, runtime)`.
FAMILIES = {"vit": "suremark.models.vit", "encoder": "suremark.models.encoder"}


def load_backbone(family: str, reference: str, runtime: Runtime, **options: bool) -> Backbone:
    """`options` are those of the family's own `load`."""
    pretrained = hub.fetch(hub_reference(family, reference))
    try:
        backbone: Backbone = import_module(FAMILIES[family]).load(pretrained, runtime, **options)
    except SuremarkError:
        raise
    except Exception as error:  # timm and transformers share no type of error
        raise SuremarkError(
            f"Cannot load the backbone {reference} ({hub.first_line(error)}). "
            "docs/items.md says which models can be backbones."
        ) from error
    return backbone


def hub_reference(family: str, reference: str) -> str:
    """The reference as `hub.fetch` takes it. A family may know its models by shorter names."""
    if os.path.isdir(reference):
        return reference
    name, _, revision = reference.partition("@")
    return with_revision(import_module(FAMILIES[family]).hub_name(name), revision)
