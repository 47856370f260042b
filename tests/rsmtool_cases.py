"""Synthetic ratings, and the script that recorded RSMTool's figures for them in rsmtool_figures.json.

To record them again, run this file in an environment of its own that has `rsmtool` installed.
"""

import json
import math
import random
from pathlib import Path

import numpy as np

FIGURES = Path(__file__).with_name("rsmtool_figures.json")
# Responses, levels, how much more lenient the engine is, and the chance that each further rater scores a response.
CASES = {
    "six levels, all double-scored": (200, 6, 0.3, [1]),
    "three levels, a fifth double-scored": (500, 3, -0.2, [0.2]),
    "two levels": (150, 2, 0.1, [1]),
    "up to four raters": (2000, 5, 0.0, [0.6, 0.3, 0.1]),
}


def ratings(name):
    """The raters' levels (NaN where one gave none), the engine's, and each response's subgroup."""
    count, levels, leniency, chances = CASES[name]
    uniform = random.Random(name).random  # the one method whose sequence Python promises never to change

    def level(true, spread):
        return min(levels - 1, max(0, math.floor(true + spread * (uniform() + uniform() - 1))))

    humans, engine, groups = [], [], []
    for _ in range(count):
        true, group = levels * uniform(), math.floor(3 * uniform())
        humans.append([level(true, 1) if uniform() < chance else math.nan for chance in [1, *chances]])
        engine.append(level(true + leniency + 0.2 * (group == 0), 1.3))
        groups.append(group)
    return np.array(humans, float), np.array(engine, float), np.array(groups)


def record():
    from importlib.metadata import version

    from rsmtool.analyzer import Analyzer
    from rsmtool.utils.metrics import difference_of_standardized_means
    from rsmtool.utils.prmse import prmse_true

    def agreement(one, other, smd_method):
        found = Analyzer.metrics_helper(one, other, smd_method=smd_method)
        return {key: float(found[key]) for key in ("exact_agr", "adj_agr", "kappa", "wtkappa", "SMD")}

    figures = {"rsmtool": version("rsmtool")}
    for name in CASES:
        humans, engine, groups = ratings(name)
        first, double = humans[:, 0], np.isfinite(humans[:, 1])
        whole = (first.mean(), engine.mean(), first.std(ddof=1), engine.std(ddof=1))
        figures[name] = {
            "engine": agreement(first, engine, "unpooled"),
            "humans": agreement(first[double], humans[double, 1], "pooled"),
            "prmse": float(prmse_true(engine, humans)),
            "dsm": [
                difference_of_standardized_means(first[groups == k], engine[groups == k], *whole) for k in range(3)
            ],
        }
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    record()
