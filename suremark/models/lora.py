"""LoRA adapters as data, so that one backbone serves many items, even in one forward pass.

peft trains the adapters. It does not serve them, because its active adapter is state shared by every caller.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import groupby

import torch
from torch import Tensor, nn

# By layer name, (A, B) such that the layer's output gains x @ A.T @ B.T. B includes LoRA's scale.
Lora = Mapping[str, tuple[Tensor, Tensor]]

_spans: ContextVar[Sequence[tuple[Lora, slice]]] = ContextVar("spans", default=())


def accept_adapters(network: nn.Module, layers: Sequence[str]) -> None:
    for name in layers:
        network.get_submodule(name).register_forward_hook(partial(_add_update, name))


@contextmanager
def adapted(loras: Sequence[Lora], rows: Sequence[int]) -> Iterator[None]:
    """In this thread, apply `loras[i]` to the next `rows[i]` rows of each adapted layer's input."""
    spans, start = [], 0
    for _, run in groupby(zip(loras, rows, strict=True), key=lambda pair: id(pair[0])):
        pairs = list(run)
        stop = start + sum(count for _, count in pairs)
        spans.append((pairs[0][0], slice(start, stop)))
        start = stop
    token = _spans.set(spans)
    try:
        yield
    finally:
        _spans.reset(token)


def _add_update(name: str, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    for lora, rows in _spans.get():
        if name in lora:
            a, b = lora[name]
            low = torch.nn.functional.linear(inputs[0][rows].flatten(0, -2), a)
            output[rows].view(len(low), -1).addmm_(low, b.T)
