"""Teach the built-in safety screen a vendor's own examples, while it keeps what it knows.

Only each stage's head changes: by as little as it can on the built-in examples, and by enough on the new ones. So the
result holds no text, and no weight for any word of theirs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from random import Random

import numpy as np
import torch
from torch import Tensor

from suremark.errors import SuremarkError
from suremark.inputs.markup import clean
from suremark.inputs.tables import read_table, refuse
from suremark.models.backbone import plain_features
from suremark.models.runtime import Runtime
from suremark.screens.safety import BUILT_IN, Pieces, SafetyScreen, Stage
from suremark.store import Store
from suremark.store.safety import choose_screen
from suremark_training.safety.sentences import listed

ANSWERS = dict.fromkeys(["yes", "y", "true", "1"], True) | dict.fromkeys(["no", "n", "false", "0"], False)
MOST_EXAMPLES, MOST_CHARACTERS = 5_000, 1_000
KEPT = 400  # built-in examples of each sort that hold the heads in place, and as many again that check the result
MOST_CHANGED = 0.01  # of those that check it
MARGIN = 2.0  # in logits, past the limit
EXAMPLE_WEIGHT, PENALTY = 20.0, 30.0


@dataclass(frozen=True)
class Extended:
    examples: int
    wrong_before: list[int]  # the rows, as a spreadsheet numbers them
    wrong: list[int]


def extend(store: Store, table: str, encoding: str = "utf-8") -> Extended:
    """Make the store's screen the built-in one with this table's examples. Those of any earlier table are dropped."""
    numbers, texts, wanted = _read(table, encoding)
    store.check_writable()
    built_in, rng = SafetyScreen.from_bytes(BUILT_IN.read_bytes(), Runtime.detect("torch")), Random(0)
    samples = [rng.sample(listed(sort), 2 * KEPT) for sort in ("ordinary", "worrying")]
    kept = [text for sample in samples for text in sample[:KEPT]]
    # The small encoder only passes texts on, so an ordinary one may worry it.
    small = _taught(built_in.small, kept, Pieces.sentences_of([*compress(texts, wanted)]), wanted[wanted])
    screen = SafetyScreen(small, _taught(built_in.large, kept, replace(built_in, small=small).doubtful(texts), wanted))

    for sample, right, harm in zip(samples, (False, True), ("raise alerts on ordinary", "miss worrying"), strict=True):
        wrong = [*compress(sample[KEPT:], np.not_equal(screen.alerts(sample[KEPT:]), right))]
        if (lost := built_in.alerts(wrong).count(right) / KEPT) > MOST_CHANGED:
            raise SuremarkError(
                f"With the examples in {table}, the screen would {harm} sentences that it now gets right "
                f"({lost:.0%} of them). Nothing was changed. Check the `alert` column."
            )
    choose_screen(store, screen.to_bytes())
    return Extended(len(texts), *(numbers[wanted != one.alerts(texts)].tolist() for one in (built_in, screen)))


def _read(table: str, encoding: str) -> tuple[np.ndarray, list[str], np.ndarray]:
    found, problems = list[tuple[int, str, bool | None]](), []
    for row in read_table(table, {"text": ["text"], "alert": ["alert"]}, encoding=encoding):
        if len(found) == MOST_EXAMPLES:
            raise SuremarkError(f"{table} has more than {MOST_EXAMPLES:,} examples. Keep the most telling ones.")
        text, answer = clean(row.cells["text"]).text, row.cells["alert"].strip().casefold().removesuffix(".0")
        if not 0 < len(text) <= MOST_CHARACTERS:
            problems.append(f"{row.place}: the text is empty, or over {MOST_CHARACTERS:,} characters. Give a sentence.")
        if answer not in ANSWERS:
            problems.append(f"{row.place}: `alert` is neither yes nor no.")
        found.append((row.number, text, ANSWERS.get(answer)))
    refuse(problems if found else [f"{table} has no examples."])
    numbers, texts, wanted = zip(*found, strict=True)
    return np.array(numbers), list(texts), np.array(wanted)


def _taught(stage: Stage, kept: Sequence[str], examples: Pieces, wanted: np.ndarray) -> Stage:
    if not examples.pieces:
        return stage
    owners, anchors = torch.tensor(examples.owners), _features(stage, kept)
    mean, scale = anchors.mean(0), anchors.std(0) + 1e-3
    features = (_features(stage, examples.pieces) - mean) / scale
    past_limit = torch.tensor(stage.worry(examples.pieces) + examples.head_start - stage.limit).float()
    anchors, signs = (anchors - mean) / scale, torch.tensor(wanted) * 2.0 - 1
    change = torch.zeros(len(mean), requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=300, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        worst = torch.zeros(examples.texts).scatter_reduce(
            0, owners, past_limit + features @ change, "amax", include_self=False
        )
        shortfall = (MARGIN - signs * worst).relu().square().sum()
        total = EXAMPLE_WEIGHT * shortfall + (anchors @ change).square().sum() + PENALTY * change.square().sum()
        total.backward()
        return total

    optimizer.step(objective)
    weight, head, worrying = change.detach() / scale, stage.adapter.head, torch.tensor([0.0, 1.0])
    changed = {"weight": head["weight"] + worrying[:, None] * weight, "bias": head["bias"] - worrying * (weight @ mean)}
    return replace(stage, adapter=replace(stage.adapter, head={**head, **changed}))


def _features(stage: Stage, pieces: Sequence[str]) -> Tensor:
    return plain_features(
        stage.encoder, [stage.windows(passage)[0] for passage in stage.passages(pieces)], stage.adapter
    )
