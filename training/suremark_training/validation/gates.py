"""The gates that a version must pass to go live by itself, measured at every candidate threshold at once.

docs/validation.md says what each one is for, and where its limit comes from.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from suremark.items import Gates
from suremark_training.gaming.tricks import REVERSED, TRICKS
from suremark_training.validation import statistics as st
from suremark_training.validation.bootstrap import number, quantile
from suremark_training.validation.robustness import Tricks
from suremark_training.validation.tallies import Tallies

CONFIDENCE = 0.9  # one-sided. A threshold that only just met a limit would miss it in operation half the time
CHANCE_CONFIDENCE = 0.99
ROUNDING = 1e-9
UNMEASURED = np.full((1, 1), np.nan)


@dataclass(frozen=True, eq=False)
class Gate:
    key: str  # of its limit, under `gates` in the item file
    name: str
    limit: float
    values: np.ndarray = field(default_factory=lambda: UNMEASURED)  # (draws, candidates)
    at_least: bool = False
    confidence: float | None = None  # with which the limit must be met; None where the value itself must meet it
    best_bound: np.ndarray | float = np.inf  # the most that so few rows can show, however well they agree
    noise: np.ndarray | float = 0  # a value up to this is past its limit only by chance, so it settles nothing
    unassessed: str = ""  # why it cannot be assessed
    optional: bool = False  # whether a version may go live without its being assessed
    trait: str | None = None

    @cached_property
    def bounds(self) -> np.ndarray:
        """For each candidate, the figure that is compared with the limit."""
        if self.confidence is None or self.unassessed:
            return self.values[0]
        if self.at_least:
            return np.minimum(np.minimum(quantile(self.values, 1 - self.confidence), self.values[0]), self.best_bound)
        return np.maximum(quantile(self.values, self.confidence), self.values[0])

    @cached_property
    def excess(self) -> np.ndarray:
        """By how much each draw of each candidate is past the limit: zero where it is within, NaN where undefined."""
        bounds = self.values + (self.bounds - self.values[0])
        past = self.limit - bounds if self.at_least else bounds - np.fmax(self.limit, self.noise)
        return np.where(past <= ROUNDING, 0, past)

    @property
    def blocks(self) -> np.ndarray:
        if self.unassessed:
            return np.full(self.values.shape, not self.optional)
        return np.where(np.isnan(self.excess), not self.optional, self.excess > 0)

    def result(self, candidate: int) -> dict[str, Any]:
        """The gate as the report shows it. Its status is `pass`, `fail` or `not_assessed`."""
        at = min(candidate, self.values.shape[1] - 1)  # a gate that no threshold changes has one candidate
        value, bound, excess = self.values[0, at], self.bounds[at], self.excess[0, at]
        status, why = "not_assessed", self.unassessed
        if not why and np.isnan(excess):
            why = "too few scores differ for it to be defined"
        elif not why and not excess and not self.at_least and bound > self.limit + ROUNDING:
            why = f"it is {value:.3f}, but with so few responses it could be zero"
        elif not why:
            status = "fail" if excess else "pass"
        says = {"pass": "", "fail": self._failure(value, bound), "not_assessed": f"{self.name} is not assessed: {why}"}
        facts = {name: getattr(self, name) for name in ("key", "name", "limit", "at_least", "confidence")}
        figures = {"value": number(value), "bound": number(bound) if self.confidence and not why else None}
        return (
            facts | figures | {"status": status, "why": why, "says": says[status], "blocks": bool(self.blocks[0, at])}
        )

    def _failure(self, value: float, bound: float) -> str:
        could_be = f" and could be {bound:.3f}" if self.confidence else ""
        side = "below the minimum" if self.at_least else "above the limit"
        return f"{self.name} is {value:.3f}{could_be}, {abs(bound - self.limit):.3f} {side} of {self.limit:g}"


def automation_gate(automation: np.ndarray, limits: Gates) -> Gate:
    return Gate("automation", "the share that the engine scores", limits.automation, automation, at_least=True)


def trick_gates(tricks: Tricks, thresholds: Sequence[float | None], limits: Gates) -> list[Gate]:
    gates = []
    for trick, tried in tricks.items():
        if trick != REVERSED:
            shares = np.array([list(map(tried.share, thresholds))], float)
            why = "" if tried.tries else "the answers are too short to make it from"
            name = f"the share of {TRICKS[trick]} that gain credit unseen"
            gates.append(Gate("gamed", name, limits.gamed, shares, unassessed=why, optional=True))
    return gates


def trait_gates(name: str, tallies: Tallies, limits: Gates) -> list[Gate]:
    agreement = _against_the_rater if tallies.double_shortage else _against_a_second_rater
    gates = [*agreement(tallies, limits), *_leniency(tallies, limits), *_engine_alone(tallies, limits)]
    if tallies.shortage:
        gates = [replace(gate, unassessed=gate.unassessed or tallies.shortage) for gate in gates]
    return [replace(gate, trait=name) for gate in gates]


def _final_agreement(tallies: Tallies, limits: Gates, **more: Any) -> Gate:
    name = f"the fall in final {tallies.agreement_name} from a second rater's"
    return Gate("final_qwk_drop", name, limits.final_qwk_drop, confidence=CONFIDENCE, **more)


def _against_a_second_rater(tallies: Tallies, limits: Gates) -> Iterator[Gate]:
    def fall(statistic: Any) -> np.ndarray:
        return tallies.of(statistic, tallies.humans) - tallies.of(statistic, tallies.final)

    yield _final_agreement(tallies, limits, values=tallies.agreement(tallies.humans) - tallies.agreement(tallies.final))
    name = "the fall in final exact agreement from a second rater's"
    yield Gate("final_exact_drop", name, limits.final_exact_drop, fall(st.exact), confidence=CONFIDENCE)
    for k, level in enumerate(tallies.trait.levels):
        name = f"the fall in final recall of level {level} from a second rater's"
        gate = Gate("level_recall_drop", name, limits.level_recall_drop, fall(partial(st.recall, level=k)))
        yield _unless_scarce(gate, (tallies.human[tallies.double] == k).sum(), limits)


def _against_the_rater(tallies: Tallies, limits: Gates) -> Iterator[Gate]:
    """With no second rater. An item that names one is not excused from this gate by labels that lack them."""
    named = tallies.trait.second_rater
    why = f"{tallies.double_shortage} in {named}" if named else "there is no second rater"
    yield _final_agreement(tallies, limits, unassessed=why, optional=not named)

    # Resampling sees no doubt where every row agrees, but n agreements in a row show only this much.
    best = (1 - CONFIDENCE) ** (1 / np.maximum(1, tallies.scored[0].sum(-1) / max(1, tallies.weights.max())))
    least, exact = limits.least_scored_exact(len(tallies.trait.levels)), tallies.of(st.exact, tallies.scored)
    name = "exact agreement on scored responses"
    yield Gate("scored_exact", name, least, exact, at_least=True, confidence=CONFIDENCE, best_bound=best)
    for k, level in enumerate(tallies.trait.levels):
        name = f"the share of level {level}'s responses that the engine scores wrongly"
        wrong = st.ratio(tallies.scored @ ((tallies.h == k) & (tallies.m != k)), tallies.recorded @ (tallies.h == k))
        yield _unless_scarce(Gate("level_error", name, limits.level_error, wrong), (tallies.human == k).sum(), limits)


def _unless_scarce(gate: Gate, count: int, limits: Gates) -> Gate:
    if count >= limits.min_level:
        return gate
    return replace(gate, unassessed=f"it has {count} responses, and {limits.min_level} are needed", optional=True)


def _leniency(tallies: Tallies, limits: Gates) -> Iterator[Gate]:
    """Final scores must be no more lenient or strict than the rater's, for all students or for any subgroup."""
    smd = Gate("final_smd", "the absolute SMD of final scores", limits.final_smd)
    dsm = Gate("final_dsm", "the absolute DSM of final scores", limits.final_dsm, optional=True)
    if not tallies.trait.ordered:
        yield from (replace(gate, unassessed="the levels have no order", optional=True) for gate in (smd, dsm))
        return
    yield replace(smd, values=abs(tallies.of(st.smd, tallies.recorded)))
    yield from _by_subgroup(dsm, tallies, tallies.recorded, tallies.recorded_among, limits)


def _engine_alone(tallies: Tallies, limits: Gates) -> Iterator[Gate]:
    """On all responses, scored or not. Only the first of these gates applies unless the item file sets the others."""
    name, agreement = tallies.agreement_name, tallies.agreement(tallies.engine)
    # Without this, an engine that knew nothing could pass where a level is rare, or where the raters disagree widely.
    beyond_chance = f"the engine's agreement beyond chance ({name})"
    yield Gate("beyond_chance", beyond_chance, limits.beyond_chance, agreement, True, CHANCE_CONFIDENCE)
    if limits.qwk is not None:
        yield Gate("qwk", f"the engine's {name}", limits.qwk, agreement, at_least=True)
    if limits.qwk_drop is not None:
        fall, optional = tallies.agreement(tallies.humans) - agreement, not tallies.trait.second_rater
        words = f"the fall in the engine's {name} from a second rater's"
        yield Gate("qwk_drop", words, limits.qwk_drop, fall, unassessed=tallies.double_shortage, optional=optional)
    if limits.smd is not None and tallies.trait.ordered:
        yield Gate("smd", "the engine's absolute SMD", limits.smd, abs(tallies.of(st.smd, tallies.engine)))
    if limits.dsm is not None and tallies.trait.ordered:
        gate = Gate("dsm", "the engine's absolute DSM", limits.dsm, optional=True)
        yield from _by_subgroup(gate, tallies, tallies.engine, tallies.engine_among, limits)


def _by_subgroup(
    gate: Gate, tallies: Tallies, everyone: np.ndarray, among: Callable[[np.ndarray], np.ndarray], limits: Gates
) -> Iterator[Gate]:
    if not tallies.evidence.subgroups:
        yield replace(gate, name=f"{gate.name} for subgroups", unassessed="the item names none")
    for column in tallies.evidence.subgroups:
        groups, hidden = tallies.subgroups(column, limits.min_subgroup)
        for group, rows in groups.items():
            gaps = st.dsm(tallies.h, tallies.m, everyone, among(rows))
            # The gap's 95% interval takes in zero when the gap is no larger than this.
            noise = np.where(gaps[0] > 0, gaps[0] - quantile(gaps, 0.025), quantile(gaps, 0.975) - gaps[0])
            yield replace(gate, name=f"{gate.name} for {column} {group}", values=abs(gaps), noise=noise)
        if hidden:
            few = f"each has fewer than {limits.min_subgroup} responses"
            yield replace(gate, name=f"{gate.name} for {hidden} small group(s) of {column}", unassessed=few)
        elif not groups:
            yield replace(gate, name=f"{gate.name} for {column}", unassessed="the labels do not give that column")
