"""The record of one trained version. It holds no student work."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from suremark.items import Item
from suremark.results import ItemInfo

FORMAT = 1
WEIGHTS = "weights.safetensors"
SPLITS = "splits.json"
REPORT = "report.html"
STARTER = "starter"


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    created: datetime
    item: Item
    backbone_fingerprint: str
    threshold: float | None  # None defers everything
    cuts: dict[str, list[float]]  # by trait; a trait without cuts takes its most probable level
    expected_deferral_rate: float
    blockers: list[str]  # the gates that it did not pass, in words
    validation: dict[str, Any]
    training: dict[str, Any]
    data_sha256: list[str]
    libraries: dict[str, str]

    # Set by the store on publishing.
    version: int = 0
    folder: str = ""
    checksums: dict[str, str] = {}

    def info(self) -> ItemInfo:
        item = self.item
        columns = {field: getattr(item.columns, field) for field in ("id", item.content)}
        return ItemInfo(item.id, item.kind, self.version, item.levels, columns)
