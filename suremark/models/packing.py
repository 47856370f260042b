"""Many sequences end to end in one matrix, so that linear layers see no padding. Only attention needs any."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Packing(NamedTuple):
    """Sequences attend in groups of one padded length."""

    sources: list[Tensor]  # for each group, (sequences, length): the row of each token
    reals: list[Tensor]  # the same shape: false for padding
    back: Tensor  # for each row, its place among the groups' tokens
    order: Tensor  # for each sequence, its place among the groups' sequences

    @classmethod
    def of(cls, lengths: Sequence[int], rows: int, step: int, put: Callable[[Tensor], Tensor]) -> "Packing":
        """Lengths are padded to a multiple of `step`, so a sequence's neighbours cannot change how it is rounded."""
        groups = defaultdict(list)
        for number, (start, length) in enumerate(zip(accumulate(lengths, initial=0), lengths, strict=False)):
            groups[-(-length // step) * step].append((number, start, length))
        numbers, sources, reals = [], [], []
        for padded, members in groups.items():
            places, starts, counts = torch.tensor(members).T[:, :, None]
            numbers.append(places[:, 0])
            reals.append(torch.arange(padded) < counts)
            sources.append(starts + torch.arange(padded) * reals[-1])
        source, real = (torch.cat([part.flatten() for part in parts]) for parts in (sources, reals))
        back = torch.zeros(rows, dtype=torch.long)
        back[source[real]] = real.nonzero()[:, 0]
        return cls([*map(put, sources)], [*map(put, reals)], put(back), put(torch.cat(numbers).argsort()))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first_only: bool) -> Tensor:
        """From (rows, heads, width) to (rows, heads * width), or to one row for each sequence's first token."""
        mixed = []
        for source, real in zip(self.sources, self.reals, strict=True):
            queries = _gather(q, source[:, :1] if first_only else source).transpose(1, 2)
            keys, values = _gather(k, source).transpose(1, 2), _gather(v, source).transpose(1, 2)
            mask = torch.where(real, 0.0, -torch.inf).to(q.dtype)[:, None, None]
            if q.is_cuda and type(q) is Tensor:
                part = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
            else:  # in bf16 on a CPU the fused kernel is twice as slow, and its backward pass five times
                part = torch.add(mask, queries @ keys.mT, alpha=q.shape[-1] ** -0.5).softmax(-1) @ values
            mixed.append(part.transpose(1, 2).flatten(2).flatten(0, 1))
        return torch.cat(mixed).index_select(0, self.order if first_only else self.back)

    def first(self, x: Tensor) -> Tensor:
        return x[torch.cat([source[:, 0] for source in self.sources])[self.order]]

    def mean(self, x: Tensor) -> Tensor:
        pairs = zip(self.sources, (real[:, :, None].float() for real in self.reals), strict=True)
        return torch.cat([(_gather(x, source) * real).sum(1) / real.sum(1) for source, real in pairs])[self.order]


def _gather(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
