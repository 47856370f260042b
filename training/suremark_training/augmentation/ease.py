"""EASE: extract sentences and clauses, acquire their labels from a model, sift them, and employ the rest."""

import re
from dataclasses import replace

import numpy as np

from suremark_training.augmentation.meaning import negates, pivotal
from suremark_training.augmentation.remedy import RareLevel, Synthetic, linear_probe

LEAST_WORDS = 3
SURE = 0.8
OTHER_PARENTS = 100  # responses of other levels to extract from, so that being short does not mark the rare level

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\s*\n\s*")
_CLAUSE_START = re.compile(r",?\s+(?:because|but|so|and then|while|whereas)\s+|,\s+and\s+", re.IGNORECASE)


def extract(text: str) -> list[str]:
    """A sentence with a negation or a comparison stays whole, since a clause could fall outside its reach."""
    units = []
    for sentence in _SENTENCE_END.split(text):
        units.append(sentence)
        if not negates(sentence) and "than" not in pivotal(sentence):
            units += _CLAUSE_START.split(sentence)
    units = [unit.strip(" ;") for unit in units]
    return [unit for unit in dict.fromkeys(units) if len(unit.split()) >= LEAST_WORDS and unit != text]


def ease(rare: RareLevel, rng: np.random.Generator) -> list[Synthetic]:
    others = rng.permutation(np.flatnonzero(rare.labels != rare.level))[:OTHER_PARENTS].tolist()
    units = [(row, unit) for row in rare.rows + others for unit in extract(rare.texts[row])]
    if not units:
        return []
    model = linear_probe(rare.embed(rare.texts), rare.labels)
    acquired = model.predict_proba(rare.embed([unit for _, unit in units]))
    ordered = rare.item.traits[rare.trait].ordered

    sifted = []
    for (row, unit), p in zip(units, acquired, strict=True):
        level, parent = int(model.classes_[p.argmax()]), rare.labels[row]
        if p.max() >= SURE and (level <= parent if ordered else level == parent):  # a part cannot outscore its whole
            sifted.append(replace(rare.synthetic("ease", [row], unit), level=level))
    wanted = rare.novel((row for row in sifted if row.level == rare.level), rare.shortfall())
    return wanted + rare.novel((row for row in sifted if row.level != rare.level), len(wanted))
