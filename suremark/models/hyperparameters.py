"""The settings of one fit. Each kind has defaults, which an item file's `training` overrides."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    epochs: int  # 0 keeps the backbone frozen, and fits the heads alone
    learning_rate: float
    ordinal: float = 1.0  # the weight in the loss of the expected level's squared error
    ngram_share: float = 0.0  # the share of the logits that comes from hashed n-grams
    tricks: float = 0.0  # the weight in the loss of noticing tricks; more would cost agreement with raters
    batch_size: int = 16
    rank: int = 16
