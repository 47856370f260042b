"""What an engine and the raters made of the same responses."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Evidence:
    """One row for each response. Levels are positions in the trait's list, and NaN where there is none."""

    human: np.ndarray  # (responses, traits)
    second: np.ndarray
    engine: np.ndarray
    confidence: np.ndarray  # (responses,)
    scored: np.ndarray
    reasons: np.ndarray
    subgroups: dict[str, np.ndarray]
