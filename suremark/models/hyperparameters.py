"""The settings of one fit. Each kind has defaults, which an item file's `training` overrides."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    epochs: int = 0  # of LoRA; 0 keeps the backbone frozen
    learning_rate: float = 0.0
    ordinal: float = 1.0  # the weight in the loss of the expected level's squared error
    ngram_shares: tuple[float, ...] = ()  # of the logits that may come from hashed n-grams; held-out rows choose one
    batch_size: int = 16
    rank: int = 16
    teams: int = 0  # of detectors, on a frozen encoder; with none, the heads read its pooled features
    views: int = 1  # of each response, that the heads of a frozen backbone are fitted on
