"""Write an item's synthetic rows to a file, for a content expert to read."""

from typing import Any

from suremark.errors import SuremarkError
from suremark.items import Item
from suremark.outputs import check_output
from suremark_training.augmentation.augmenter import REMEDIES
from suremark_training.augmentation.review import write_synthetic
from suremark_training.dataset import RARE, load_dataset, read_tables
from suremark_training.trainer import Trainer


def augment(item: Item, method: str, out: str) -> dict[str, Any]:
    """Any row may be a parent, since training drops the rows whose parents it holds out. Returns counts by trait."""
    if item.kind != "text":
        raise SuremarkError(f"{item.id} is a drawing item. Drawings are varied in training; augment is for text.")
    if method not in REMEDIES:
        raise SuremarkError(f"There is no method {method!r}. Choose one of {', '.join(REMEDIES)}.")
    check_output(out, [table.path for table in item.data] + ([item.synthetic] if item.synthetic else []))
    rows = read_tables(item)
    trainer = Trainer(item.model_copy(update={"synthetic": None}))
    augmented = trainer.augmenter(load_dataset(item, rows, trainer.screen)[0], method)
    if not augmented.record:
        raise SuremarkError(f"{item.id} needs no augmentation: no level is over {RARE} times as common as another.")
    write_synthetic(item, augmented.rows, out)
    return augmented.record
