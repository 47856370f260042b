"""Judge a scores file against human labels."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from suremark.errors import SuremarkError
from suremark.files.outputs import unquote
from suremark.inputs.responses import Ids, wanted
from suremark.inputs.tables import read_table, refuse
from suremark.items import Item
from suremark.results import Decision, Reason
from suremark_training.data.labels import Labelled, Levels, read_labels
from suremark_training.data.splits import link
from suremark_training.deferral.threshold import budget_threshold
from suremark_training.validation.evidence import Candidate, Evidence
from suremark_training.validation.judgement import judge
from suremark_training.validation.sweep import Sweep

DECISIONS = set(Decision)
BUDGETS = [percent / 100 for percent in range(0, 100, 5)]


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    evidence: Evidence
    labelled: list[Labelled | None]  # by row of the scores file


def evaluate(item: Item, scores: str, labels: str, with_responses: bool = False, encoding: str = "utf-8") -> Evaluation:
    problems: list[str] = []
    content = wanted(item.response_columns) if with_responses else {}
    student = wanted({"student": item.columns.student})
    by_id = {row.id: row for row in read_labels(item, labels, problems, content, student, encoding)}
    traits = {name: Levels(name, trait) for name, trait in item.traits.items()}
    required = {name: [name] for name in ("id", "decision", *traits)}
    optional = {n: [n] for n in ("item", "version", "reason", "confidence", *(f"{t}_suggested" for t in traits))}

    labelled, engine, confidence, reasons, scored = [], [], [], [], []
    ids = Ids()
    versions: Counter[str] = Counter()
    for row in read_table(scores, required, optional):
        cells = {name: unquote(cell).strip() for name, cell in row.cells.items()}
        decision = cells["decision"].casefold()
        if decision not in DECISIONS:
            problems.append(f"{row.place}: the decision is not one of {', '.join(Decision)}.")
        if cells.get("item", item.id) not in (item.id, ""):
            problems.append(f"{row.place} was scored for another item than {item.id}. Give that item's file.")
        problems += ids.problems(row, cells["id"])
        columns = {name: name if decision == Decision.SCORED else f"{name}_suggested" for name in traits}
        engine.append([traits[name].position(cells.get(column, ""), row, problems) for name, column in columns.items()])
        if decision == Decision.SCORED and not all(cells[name] for name in traits):
            problems.append(f"{row.place} is scored, but has no level.")
        try:
            confidence.append(float(cells.get("confidence", "").replace(",", ".") or math.nan))
        except ValueError:
            problems.append(f"{row.place}: the confidence is not a number.")
        # Raters who work from the scores file hand its ids back with the quote that kept them from being formulas.
        labelled.append(by_id.get(cells["id"]) or by_id.get(row.cells["id"].strip()))
        scored.append(decision == Decision.SCORED)
        reasons.append(Reason.BLANK if decision == Decision.UNSCORABLE else cells.get("reason") or decision)
        versions[cells.get("version", "")] += 1
    refuse(problems)
    matched = sum(row is not None for row in labelled)
    if not matched:
        raise SuremarkError(f"No id in {labels} is in {scores}. Check the files, and that ids kept any leading zeros.")

    none = [math.nan] * len(traits)
    evidence = Evidence(
        human=np.array([row.first if row else none for row in labelled], float),
        second=np.array([row.second if row else none for row in labelled], float),
        engine=np.array(engine, float),
        confidence=np.array(confidence),
        scored=np.array(scored),
        reasons=np.array(reasons),
        students=link([row.row.cells.get("student", "").strip() if row else "" for row in labelled]),
        # In operation raters see every deferred response, but only a sample of the scored ones.
        strata=np.where(np.isfinite(engine).all(1), scored, -1),
        subgroups={name: np.array([row.subgroups[name] if row else "" for row in labelled]) for name in item.subgroups},
    )
    others = _other_budgets(evidence)
    sweep = Sweep(item, item.gates, [*others, Candidate(None, None, evidence)], len(others))
    figures = judge(sweep, len(others), item.read_behind)
    figures |= {"versions": sorted(filter(None, versions)), "labelled": matched}
    if matched < len(by_id):
        figures["warnings"].append(f"{len(by_id) - matched} labelled responses are not in the scores file")
    return Evaluation(figures, evidence, labelled)


def _other_budgets(evidence: Evidence) -> list[Candidate]:
    """What other thresholds would have given, where the scores file has the confidences and suggested levels for it."""
    by_confidence = evidence.scored | np.isin(evidence.reasons, [Reason.LOW_CONFIDENCE, Decision.DEFERRED])
    if np.isnan(evidence.confidence[by_confidence]).any() or np.isnan(evidence.engine[by_confidence]).any():
        return []
    counted, found = evidence.needs_a_score, []
    for budget in BUDGETS:
        threshold = budget_threshold(evidence.confidence[counted], by_confidence[counted], budget)
        scored = by_confidence & (evidence.confidence >= (np.inf if threshold is None else threshold))
        found.append(Candidate(budget, threshold, replace(evidence, scored=scored)))
    return found
