"""LoRA adapters as data, so that one backbone serves many items, even in one forward pass.

peft trains the adapters. It does not serve them, because its active adapter is state shared by every caller.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import groupby

from torch import Tensor, nn

from suremark.models.linear import linear

# By layer name, (A, B) such that the layer's output gains x @ A.T @ B.T. B includes LoRA's scale.
Lora = Mapping[str, tuple[Tensor, Tensor]]
# Adapters, each with the rows of a layer's input that it applies to. None is all of them.
Spans = Sequence[tuple[Lora, slice | None]]

_current: ContextVar[Lora | None] = ContextVar("lora", default=None)


def spans_of(loras: Sequence[Lora], rows: Sequence[int]) -> Spans:
    """`loras[i]` for the next `rows[i]` rows."""
    spans, start = [], 0
    for _, run in groupby(zip(loras, rows, strict=True), key=lambda pair: id(pair[0])):
        pairs = list(run)
        spans.append((pairs[0][0], slice(start, start := start + sum(count for _, count in pairs))))
    return spans


def updated(name: str, x: Tensor, output: Tensor, spans: Spans) -> Tensor:
    """The output of the layer `name` for `x`, with the adapters' updates added in place."""
    for lora, rows in spans:
        if name in lora:
            a, b = lora[name]
            if type(x) is not Tensor:  # traced for export, where writing into a view makes a slow graph
                return output + x @ a.T @ b.T
            low = linear((x if rows is None else x[rows]).flatten(0, -2), a, None)
            (output if rows is None else output[rows]).view(len(low), -1).addmm_(low, b.T)
    return output


def accept_adapters(network: nn.Module, layers: Sequence[str]) -> None:
    """For a network that runs its own forward pass: make its layers follow `adapted`."""

    def hook(name: str, _layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return updated(name, inputs[0], output, [(_current.get() or {}, None)])

    for name in layers:
        network.get_submodule(name).register_forward_hook(partial(hook, name))


@contextmanager
def adapted(lora: Lora) -> Iterator[None]:
    """Apply `lora` within the block. Other threads may run the same network under other adapters meanwhile."""
    token = _current.set(lora)
    try:
        yield
    finally:
        _current.reset(token)
