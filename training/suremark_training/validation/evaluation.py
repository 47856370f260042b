"""Judge a scores file against human labels."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from suremark.errors import SuremarkError
from suremark.files.outputs import unquote
from suremark.inputs.responses import Ids, wanted
from suremark.inputs.tables import read_table, refuse
from suremark.items import Item
from suremark.results import Decision
from suremark_training.data.labels import Labelled, Levels, read_labels
from suremark_training.validation.evidence import Evidence
from suremark_training.validation.judgement import judge


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    evidence: Evidence
    labelled: list[Labelled | None]  # by row of the scores file


def evaluate(item: Item, scores: str, labels: str, with_responses: bool = False, encoding: str = "utf-8") -> Evaluation:
    problems: list[str] = []
    content = wanted(item.response_columns) if with_responses else {}
    by_id = {row.id: row for row in read_labels(item, labels, problems, content, {}, encoding)}
    traits = {name: Levels(name, trait) for name, trait in item.traits.items()}
    required = {name: [name] for name in ("id", "decision", *traits)}
    optional = {n: [n] for n in ("item", "version", "reason", "confidence", *(f"{t}_suggested" for t in traits))}

    labelled, engine, confidence, reasons, scored = [], [], [], [], []
    ids = Ids()
    versions: Counter[str] = Counter()
    for row in read_table(scores, required, optional):
        cells = {name: unquote(cell).strip() for name, cell in row.cells.items()}
        decision = cells["decision"].casefold()
        if decision not in list(Decision):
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
        reasons.append(cells.get("reason") or decision)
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
        subgroups={name: np.array([row.subgroups[name] if row else "" for row in labelled]) for name in item.subgroups},
    )
    figures: dict[str, Any] = judge(item, item.gates, evidence) | {
        "versions": sorted(filter(None, versions)),
        "labelled": matched,
    }
    if matched < len(by_id):
        figures["warnings"].append(f"{len(by_id) - matched} labelled responses are not in the scores file")
    return Evaluation(figures, evidence, labelled)
