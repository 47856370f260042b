"""Write a stored version as a standalone ONNX graph."""

import json

from suremark import files
from suremark.errors import SuremarkError
from suremark.models.runtime import Runtime
from suremark.models.standalone import standalone_graph
from suremark.scoring.scorer import Scorer
from suremark.store import Store


def export(store: Store, item: str, version: int | None, out: str) -> int:
    """Returns the version's number. The graph's `suremark` metadata has what a caller needs to decide."""
    if not out.lower().endswith(".onnx"):
        raise SuremarkError(f"The graph is ONNX, so {out} must end in .onnx.")
    loaded = Scorer(store, Runtime("cpu", "fp32")).load(item, version)
    manifest, predictor = loaded.manifest, loaded.predictor
    facts = {"item": item, "version": manifest.version, "levels": manifest.item.levels, "threshold": manifest.threshold}
    facts |= manifest.model.model_dump(include={"backbone", "revision", "cuts"})
    sizes = predictor.aggregation.sizes
    graph = standalone_graph(loaded.backbone, predictor.adapter, sizes, {"suremark": json.dumps(facts)})
    files.write(out, graph)
    return manifest.version
