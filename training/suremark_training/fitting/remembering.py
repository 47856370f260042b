"""The frozen network's work on a response is the same for every fold and every head, so it is done once."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from torch import Tensor

from suremark.inputs import ModelInput
from suremark.models.adapter import Adapter
from suremark.models.backbone import Backbone


class Remembering:
    """Stands in for a backbone. It keeps the states of all that it reads without LoRA."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._known: dict[tuple[str, str, bool, int], Tensor] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backbone, name)

    def states(self, inputs: Sequence[ModelInput], adapter: Adapter, view: int) -> list[Tensor]:
        if adapter.lora:
            return self._backbone.states(inputs, adapter, view)
        keys = [(x.text, x.identity, adapter.skip_blank, view) for x in inputs]
        if new := {key: x for key, x in zip(keys, inputs, strict=True) if key not in self._known}:
            self._known.update(zip(new, self._backbone.states([*new.values()], adapter, view), strict=True))
        return [self._known[key] for key in keys]

    def features(self, inputs: Sequence[ModelInput], adapters: Sequence[Adapter], views: Sequence[int]) -> Tensor:
        """The adapters are all one."""
        if not len(inputs) or adapters[0].lora:
            return self._backbone.features(inputs, adapters, views)
        runs = groupby(zip(views, inputs, strict=True), key=lambda pair: pair[0])
        states = [own for view, run in runs for own in self.states([x for _, x in run], adapters[0], view)]
        return self._backbone.features_of(states, adapters[0])
