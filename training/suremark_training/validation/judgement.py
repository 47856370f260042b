"""The figures and the verdict for one threshold, as plain JSON values. Training and `evaluate` both end here."""

from collections import Counter
from typing import Any

import numpy as np

from suremark_training.validation import headline
from suremark_training.validation.advice import GOOD_RATERS, advice
from suremark_training.validation.bootstrap import interval, number
from suremark_training.validation.figures import Figures, trait_figures
from suremark_training.validation.gates import Gate
from suremark_training.validation.statistics import exact
from suremark_training.validation.sweep import Sweep

AGREEMENT_GATES = ("final_qwk_drop", "final_exact_drop", "scored_exact")


def judge(sweep: Sweep, candidate: int, read_behind: float, chosen_here: bool = False) -> Figures:
    """`chosen_here` says that the candidate is `auto`'s choice, made on these same rows."""
    evidence = sweep.candidates[candidate].evidence
    traits = {name: trait_figures(sweep, name, candidate) for name in sweep.rubric.traits}
    for name, trait in traits.items():
        gates = [gate for gate in sweep.gates if gate.trait == name]
        trait["gates"] = [gate.result(candidate) for gate in gates]
        optimism = {g.key: sweep.optimism(g) for g in gates if chosen_here and _measures_agreement(g)}
        trait["expected"] = _expected(trait, optimism)

    automation, item_gates = sweep.automation[:, candidate], [g.result(candidate) for g in sweep.gates if not g.trait]
    unmet = [(gate, gate["says"]) for gate in item_gates if gate["says"]]
    unmet += [(g, f"{name}: {g['says']}") for name, trait in traits.items() for g in trait["gates"] if g["says"]]
    blockers = [words for gate, words in unmet if gate["blocks"]]
    figures: Figures = {
        "item": sweep.rubric.id,
        "responses": len(evidence.scored),
        "scored": int(evidence.scored.sum()),
        "reasons": dict(sorted(Counter(map(str, evidence.reasons[~evidence.scored])).items())),
        "automation": number(automation[0]),
        "automation_interval": interval(sweep.chosen_automation if chosen_here else automation),
        "chosen_here": chosen_here,
        "passed": not blockers,
        "blockers": blockers,
        "not_assessed": [words for gate, words in unmet if not gate["blocks"]],
        "looser": sweep.limits.looser(sweep.rubric),
        "warnings": [warning for name, trait in traits.items() for warning in _warnings(name, trait)],
        "advice": advice(sweep, candidate),
        "gates": item_gates,
        "robustness": _robustness(sweep, candidate),
        "trade_off": _trade_off(sweep, candidate),
        "traits": traits,
    }
    return figures | {"headline": headline.answer(figures, read_behind), "verdict": headline.verdict(figures)}


def _robustness(sweep: Sweep, candidate: int) -> Figures:
    """By trick, the share that would gain credit at this threshold, and with none."""
    threshold = sweep.candidates[candidate].threshold
    return {
        trick: {"tried": tried.tries, "gained": number(tried.share(threshold)), "at_most": number(tried.share(0))}
        for trick, tried in sweep.tricks.items()
    }


def _measures_agreement(gate: Gate) -> bool:
    return gate.key in AGREEMENT_GATES and not gate.unassessed


def _expected(trait: Figures, optimism: dict[str, float]) -> Figures:
    """The figures to expect of new responses: those measured, less what the choice of threshold flattered them by."""

    def less(value: float | None, key: str) -> float | None:
        return None if value is None else value - optimism.get(key, 0)

    return {
        "final_agreement": less(trait["final"]["qwk" if trait["ordered"] else "kappa"], "final_qwk_drop"),
        "final_exact": less(trait["final"]["exact"], "final_exact_drop"),
        "accepted_exact": less(trait["accepted"]["exact"], "scored_exact"),
    }


def _warnings(name: str, trait: Figures) -> list[str]:
    warnings = []
    given = [level for level, row in trait["levels_scored"].items() if row["given"]]
    if len(given) == 1:
        warnings.append(f"{name}: the engine gives only level {given[0]}, so any other score is a rater's")
    elif given and (never := [level for level in trait["levels"] if level not in given]):
        warnings.append(f"{name}: the engine never gives level {' or '.join(never)}, so only a rater can")
    key, label = ("qwk", "QWK") if trait["ordered"] else ("kappa", "kappa")
    humans = trait["human_human"] and trait["human_human"][key]
    if humans is not None and humans < GOOD_RATERS:
        warnings.append(f"{name}: two raters agree at only {label} {humans:.2f}, so the rubric or the raters need work")
    return warnings


def _trade_off(sweep: Sweep, candidate: int) -> Figures | None:
    """Quality against rater work, by whichever measure of agreement comes nearest to its limit at this threshold."""

    def nearness(gate: Gate) -> float:
        return float(np.nan_to_num((gate.bounds[candidate] - gate.limit) * (-1 if gate.at_least else 1), nan=-1))

    gate = max(filter(_measures_agreement, sweep.gates), key=nearness, default=None)
    if gate is None or gate.trait is None or not sweep.budgets or np.isnan(sweep.automation[0, candidate]):
        return None
    tallies = sweep.tallies[gate.trait]
    measure, humans = "Exact agreement on scored responses", None
    if gate.key == "final_qwk_drop":
        measure, humans = f"{tallies.agreement_name} of final scores", tallies.agreement(tallies.humans)[0, 0]
    elif gate.key == "final_exact_drop":
        measure, humans = "Exact agreement of final scores", tallies.of(exact, tallies.humans)[0, 0]

    def quality(figure: float) -> float | None:
        return number(figure if humans is None else humans - figure)

    def point(k: int) -> dict[str, Any]:
        found = {"quality": quality(gate.values[0, k]), "bound": quality(gate.bounds[k])}
        return found | {"rater_work": number(1 - sweep.automation[0, k]), "passes": bool(sweep.passes[0, k])}

    return {
        "trait": gate.trait,
        "measure": measure[0].upper() + measure[1:],
        "second_rater": None if humans is None else number(humans),
        "limit": quality(gate.limit),
        "chosen": point(candidate),
        "points": [point(k) for k in range(sweep.budgets)],
    }
