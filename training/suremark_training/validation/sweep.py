"""Every gate at every candidate threshold, and the choice among those that `deferral: auto` makes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from suremark.items import Gates, Rubric
from suremark_training.validation.bootstrap import Bootstrap
from suremark_training.validation.evidence import Candidate
from suremark_training.validation.gates import Gate, automation_gate, trait_gates, trick_gates
from suremark_training.validation.robustness import Tricks
from suremark_training.validation.tallies import Tallies


class Sweep:
    """The first `budgets` candidates are those of a grid of budgets, the least first."""

    def __init__(
        self, rubric: Rubric, limits: Gates, candidates: Sequence[Candidate], budgets: int, tricks: Tricks | None = None
    ) -> None:
        self.tricks = tricks or {}
        self.rubric, self.limits, self.candidates, self.budgets = rubric, limits, candidates, budgets
        evidence = [candidate.evidence for candidate in candidates]
        self.bootstrap = Bootstrap(evidence[0].students)
        self.automation = self.bootstrap.share((one.scored for one in evidence), evidence[0].needs_a_score)
        self.tallies = {
            name: Tallies(trait, position, evidence, self.bootstrap, limits)
            for position, (name, trait) in enumerate(rubric.traits.items())
        }
        self.automation_gate = automation_gate(self.automation, limits)
        self.gates = [self.automation_gate, *trick_gates(self.tricks, [c.threshold for c in candidates], limits)]
        self.gates += [gate for name, tallies in self.tallies.items() for gate in trait_gates(name, tallies, limits)]

    @cached_property
    def passes(self) -> np.ndarray:
        """(draws, candidates): whether every gate holds."""
        blocked = np.zeros(self.automation.shape, bool)
        for gate in self.gates:
            blocked |= gate.blocks
        return ~blocked

    @cached_property
    def choices(self) -> np.ndarray:
        """For each draw, the least budget at which every gate holds, or else the one at which they come nearest."""
        distance = np.zeros(self.automation.shape)
        for gate in self.gates:
            if not (gate.unassessed and gate.optional):
                distance += np.nan_to_num(gate.excess, nan=not gate.optional)
        # Deferring everything would meet most gates, so too little automation is the last resort.
        distance += np.where(self.automation_gate.blocks, len(self.gates), 0)
        return distance[:, : self.budgets].argmin(1)

    def optimism(self, gate: Gate) -> float:
        """How much better a gate's figure looks at the chosen threshold than it will on new responses.

        The choice favours a threshold at which these rows happen to agree. Each resample makes its own choice, and its
        figure there is compared with that of the whole sample at the same threshold (Efron's bootstrap optimism).
        """
        chosen = self.choices[1:]
        flattery = gate.values[np.arange(1, len(self.choices)), chosen] - gate.values[0, chosen]
        flattery = flattery[np.isfinite(flattery)] * (1 if gate.at_least else -1)
        return max(0.0, float(flattery.mean())) if len(flattery) else 0.0

    @property
    def chosen_automation(self) -> np.ndarray:
        """Draws of the automation that `auto` comes to, each at its own choice of threshold."""
        return self.automation[np.arange(len(self.choices)), self.choices]
