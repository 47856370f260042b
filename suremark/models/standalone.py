"""One version as an ONNX graph that needs nothing else: from one view of a response to its probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from suremark.models.adapter import Adapter, weighed
from suremark.models.backbone import Backbone
from suremark.models.onnx import trace


def standalone_graph(backbone: Backbone, adapter: Adapter, sizes: Sequence[int], facts: Mapping[str, str]) -> bytes:
    encode, examples = backbone.standalone(adapter)
    head, count = adapter.head, len(examples)
    if "ngrams" in head:
        examples = {**examples, "ngrams": (torch.zeros(3, len(head["ngrams"])), 1)}

    def probabilities(*inputs: Tensor) -> Tensor:
        logits = weighed(encode(*inputs[:count]), head["weight"]) + head["bias"]
        if "ngrams" in head:
            logits = logits + inputs[count] @ head["ngrams"]
        return torch.cat([part.softmax(1) for part in logits.split(list(sizes), dim=1)], dim=1)

    model: Any = trace(backbone.network, probabilities, examples, "probabilities")
    for key, value in facts.items():
        model.metadata_props.add(key=key, value=value)
    return bytes(model.SerializeToString())
