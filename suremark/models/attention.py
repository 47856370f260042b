"""Self-attention within each of many sequences that are packed end to end in one matrix."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional as F


class PackedAttention:
    """Made once for a forward pass and called in every block.

    Sequences are padded to a multiple of `step` and attend in groups of equal length. A sequence's padding thus
    depends on itself alone, and its neighbours cannot change how it is rounded.
    """

    def __init__(self, lengths: Sequence[int], step: int, like: Tensor) -> None:
        groups = defaultdict(list)
        for start, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
            groups[-(-length // step) * step].append((start, length))
        self._masks, sources, reals = [], [], []
        for padded, members in groups.items():
            starts, counts = torch.tensor(members).T[:, :, None]
            real = torch.arange(padded) < counts
            self._masks.append(torch.where(real, 0, -torch.inf).to(like)[:, None, None])
            sources.append((starts + torch.arange(padded) * real).flatten())
            reals.append(real.flatten())
        source, real = torch.cat(sources), torch.cat(reals)
        back = torch.zeros(len(like), dtype=torch.long)
        back[source[real]] = real.nonzero()[:, 0]
        self._source, self._back = source.to(like.device), back.to(like.device)
        self._sizes = [len(rows) for rows in sources]

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Take (rows, heads, width) and return (rows, heads * width)."""
        mixed = []
        grouped = (x.index_select(0, self._source).split(self._sizes) for x in (q, k, v))
        for mask, *parts in zip(self._masks, *grouped, strict=True):
            q, k, v = (x.unflatten(0, (len(mask), -1)).transpose(1, 2) for x in parts)
            if q.is_cuda:
                values = F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
            else:  # in bf16 on a CPU the fused kernel is twice as slow, and its backward pass five times
                values = torch.add(mask, q @ k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1) @ v
            mixed.append(values.transpose(1, 2).flatten(2).flatten(0, 1))
        return torch.cat(mixed).index_select(0, self._back)
