"""What would let an item pass its gates, or pass them with less work for raters."""

import math

import numpy as np

from suremark_training.validation import statistics as st
from suremark_training.validation.gates import Gate
from suremark_training.validation.sweep import Sweep

GOOD_RATERS = 0.70  # two raters who agree below this QWK or kappa need a clearer rubric, or more training
MOST_GROWTH = 20  # an estimate of more than this many times the labels is not worth giving


def advice(sweep: Sweep, candidate: int) -> str:
    if not sweep.budgets:
        return ""
    best = int(sweep.choices[0])
    budget, automation = sweep.candidates[best].budget, sweep.automation[0]
    setting = f"deferral.budget={budget:g}"
    if not sweep.passes[0, best]:
        return "" if sweep.passes[0, candidate] else _when_none_passes(sweep, best)
    if not sweep.passes[0, candidate]:
        return f"A budget of {budget:.0%} would pass every gate, and score {automation[best]:.0%} ({setting})."
    if automation[best] > automation[candidate]:
        return f"A budget of {budget:.0%} would pass too, and score {automation[best]:.0%} ({setting})."
    if candidate != best:
        return ""
    if best == 0:
        return "No response has to be deferred for low confidence."
    return f"With any less deferral, this would fail: {_names(sweep, _blocking(sweep, best - 1))}."


def round_up(count: float) -> int:
    """To two significant figures, and at least to tens."""
    step = 10 ** max(1, math.floor(math.log10(count)) - 1)
    return int(math.ceil(count / step) * step)


def _when_none_passes(sweep: Sweep, nearest: int) -> str:
    binding = _blocking(sweep, nearest)
    remedies = dict.fromkeys(_whose(sweep, gate) + _remedy(sweep, gate, nearest, binding) for gate in binding)
    budget = sweep.candidates[nearest].budget
    return " ".join(
        [f"No budget passes. At the nearest, {budget:.0%}, this binds: {_names(sweep, binding)}.", *remedies]
    )


def _blocking(sweep: Sweep, candidate: int) -> list[Gate]:
    return [gate for gate in sweep.gates if gate.result(candidate)["blocks"]]


def _whose(sweep: Sweep, gate: Gate) -> str:
    return f"({gate.trait}) " if gate.trait and len(sweep.rubric.traits) > 1 else ""


def _names(sweep: Sweep, gates: list[Gate]) -> str:
    return "; ".join(_whose(sweep, gate) + gate.name for gate in gates)


def _remedy(sweep: Sweep, gate: Gate, candidate: int, binding: list[Gate]) -> str:
    """Whether more labels or better raters would help this gate. A trait's gates share one verdict on its raters."""
    if gate.key == "gamed":
        return "More labelled responses would help the model to tell tricks from honest answers."
    if gate.trait is None:
        return "Too many responses are deferred for reasons other than confidence, which more labels would not change."
    tallies, result = sweep.tallies[gate.trait], gate.result(candidate)
    if result["status"] == "not_assessed":
        return f"More labels would help: {result['why']}."

    room = result["value"] - gate.limit if gate.at_least else gate.limit - result["value"]
    growth = ((result["bound"] - result["value"]) / room) ** 2 if gate.confidence and room > 0 else np.inf
    if growth <= MOST_GROWTH:  # a margin of error shrinks with the square root of the rows
        more = round_up((growth - 1) * (tallies.labelled if tallies.double_shortage else tallies.double).sum())
        return (
            "More labels would help: only the margin of error is past the limit, "
            f"and about {more:,} more judged responses should close it."
        )

    model = "more labels would help only by training a better model"
    if tallies.double_shortage:
        return f"{model.capitalize()}. Double scoring would show whether the raters' own disagreement is the cause."
    agreement, gap = tallies.agreement(tallies.humans)[0, 0], tallies.of(st.pooled_smd, tallies.humans)[0, 0]
    faults = []
    if agreement < GOOD_RATERS:
        faults.append(f"they agree at only {tallies.agreement_name} {agreement:.2f}")
    if any(other.key == "final_smd" and other.trait == gate.trait and abs(gap) > other.limit for other in binding):
        faults.append(f"deferred responses carry their own SMD of {gap:.2f}")
    if faults:
        return f"Better raters would help: {', and '.join(faults)}."
    return f"The raters agree well, so better ones would not help, and {model}."
