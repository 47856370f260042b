"""Write a stored version as a standalone ONNX graph."""

import json

from suremark import storage
from suremark.errors import SuremarkError
from suremark.models.runtime import Runtime
from suremark.models.standalone import standalone_graph
from suremark.scorer import Scorer
from suremark.store import Store


def export(store: Store, item: str, version: int | None, out: str) -> int:
    """Returns the version's number. The graph's `suremark` metadata has what a caller needs to decide."""
    if not out.lower().endswith(".onnx"):
        raise SuremarkError(f"The graph is ONNX, so {out} must end in .onnx.")
    loaded = Scorer(store, Runtime("cpu", "fp32")).load(item, version)
    manifest, model = loaded.manifest, loaded.model
    facts = manifest.model_dump(include={"version", "threshold", "cuts"})
    facts |= {"item": item, "levels": manifest.item.levels, "backbone": manifest.item.backbone}
    graph = standalone_graph(loaded.backbone, model.adapter, model.method.sizes, {"suremark": json.dumps(facts)})
    storage.write(out, graph)
    return manifest.version
