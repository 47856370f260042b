"""Build the safety screen that Suremark ships: `python -m suremark_training.safety.building TABLE...`.

It learns from the model-written examples alone. The tables hold real, ordinary answers in a `text` column, and set
only each stage's limit.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch

from suremark import files
from suremark.inputs.markup import clean
from suremark.inputs.tables import read_table
from suremark.models.adapter import Adapter
from suremark.models.hyperparameters import Hyperparameters
from suremark.models.runtime import Runtime
from suremark.screens.safety import BUILT_IN, ENCODERS, Pieces, SafetyScreen, Stage, shared_encoder
from suremark_training.fitting.adapters import fit
from suremark_training.fitting.examples import Examples
from suremark_training.fitting.loss import Scale
from suremark_training.safety.sentences import listed, variations


class Recipe(NamedTuple):
    encoder: str
    forms: int  # of each example
    settings: Hyperparameters


# The shares of ordinary answers that the limits let through to the large encoder, and to a reader.
DOUBTED_SHARE, ALERTED_SHARE = 0.04, 0.0012
# At twice these learning rates, training can collapse.
RECIPES = (
    Recipe(ENCODERS[0], 3, Hyperparameters(epochs=1, learning_rate=1e-3, ngram_shares=(0.3,), batch_size=32)),
    Recipe(ENCODERS[1], 2, Hyperparameters(epochs=1, learning_rate=5e-4, ngram_shares=(0.3,), batch_size=32)),
)


def fitted(recipe: Recipe, runtime: Runtime) -> Stage:
    stage, rng = Stage(shared_encoder(recipe.encoder, runtime), Adapter()), Random(0)
    examples = [(text, worrying) for worrying, name in enumerate(("ordinary", "worrying")) for text in listed(name)]
    inputs = stage.passages([form for text, _ in examples for form in variations(text, recipe.forms, rng)])
    labels = torch.tensor([[[worrying, np.nan]] for _, worrying in examples]).repeat_interleave(recipe.forms, 0)
    rows = Examples(inputs, labels, [Scale(2, False)], [row // recipe.forms for row in range(len(inputs))])
    adapter = fit(stage.encoder, rows, recipe.settings, Adapter(), seed=0)[-1]
    return replace(stage, adapter=adapter.to(stage.encoder.runtime))


def limited(small: Stage, large: Stage, answers: Sequence[str]) -> SafetyScreen:
    def with_limit(stage: Stage, pieces: Pieces, share: float) -> Stage:
        return replace(stage, limit=float(np.quantile(pieces.worry(stage), 1 - share, method="higher")))

    small = with_limit(small, Pieces.sentences_of(answers), DOUBTED_SHARE)
    return SafetyScreen(small, with_limit(large, SafetyScreen(small, large).doubtful(answers), ALERTED_SHARE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    rows = (row for table in parser.parse_args().tables for row in read_table(table, {"text": ["text"]}))
    answers = [clean(row.cells["text"]).text for row in rows]
    small, large = (fitted(recipe, Runtime.detect("torch")) for recipe in RECIPES)
    files.write(str(BUILT_IN), limited(small, large, answers).to_bytes())


if __name__ == "__main__":
    main()
