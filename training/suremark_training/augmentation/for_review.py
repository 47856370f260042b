"""Make an item's synthetic rows without training it, for a content expert to read."""

from typing import Any

from suremark.errors import SuremarkError
from suremark.files.outputs import check_output
from suremark.items import Item
from suremark.models.families import load_backbone
from suremark.models.runtime import Runtime
from suremark_training.augmentation.augmenter import REMEDIES, Augmenter
from suremark_training.augmentation.review import SCHEMA, write_synthetic
from suremark_training.data.dataset import RARE, load_dataset
from suremark_training.data.tables import read_tables


def augment(item: Item, method: str, out: str) -> dict[str, Any]:
    """Any row may be a parent, since training drops the rows whose parents it holds out. Returns counts by trait."""
    kind = item.response_kind
    if not kind.takes_remedies:
        raise SuremarkError(f"{item.id} is a {kind.name} item, which is varied in training. augment is for text.")
    if method not in REMEDIES:
        raise SuremarkError(f"There is no method {method!r}. Choose one of {', '.join(REMEDIES)}.")
    inputs = [table.path for table in item.data] + ([item.synthetic] if item.synthetic else [])
    check_output(out, inputs, lambda columns: set(columns) == set(SCHEMA))
    rows = read_tables(item)
    backbone = load_backbone(kind.family, item.backbone, Runtime.detect("torch"))
    augmented = Augmenter(item, backbone)(load_dataset(item, rows, backbone), method)
    if not augmented.record:
        raise SuremarkError(f"{item.id} needs no augmentation: no level is over {RARE} times as common as another.")
    write_synthetic(item, augmented.rows, out)
    return augmented.record
