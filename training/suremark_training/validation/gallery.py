"""The responses most worth a look. They are student work, so only `evaluate --gallery` shows them."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from suremark.errors import ResponseError
from suremark.inputs.drawings import decode, to_page
from suremark.inputs.responses import read_image
from suremark.items import Item
from suremark_training.data.labels import Labelled
from suremark_training.validation.evaluation import Evaluation

SHOWN = 8
PIXELS = 320


def gallery(item: Item, evaluation: Evaluation) -> dict[str, list[dict[str, Any]]]:
    evidence = evaluation.evidence
    known = np.isfinite(evidence.human) & np.isfinite(evidence.engine)
    differs = known & (evidence.human != evidence.engine)
    rising = np.argsort(evidence.confidence, kind="stable")
    rising = rising[(known.any(1) & np.isfinite(evidence.confidence))[rising]]
    wrong = rising[(differs.any(1) & evidence.scored)[rising]][::-1]

    def card(row: int, labelled: Labelled) -> dict[str, Any]:
        shown = differs[row] if differs[row].any() else known[row]
        levels = [
            {
                "trait": name,
                "human": levels[int(evidence.human[row, t])],
                "engine": levels[int(evidence.engine[row, t])],
            }
            for t, (name, levels) in enumerate(item.levels.items())
            if shown[t]
        ]
        return {"id": labelled.id, "confidence": evidence.confidence[row], "levels": levels, **_content(labelled)}

    sections = {"Least confident": rising, "Scored with confidence, but the rater disagrees": wrong}
    return {
        title: [card(row, labelled) for row in rows[:SHOWN] if (labelled := evaluation.labelled[row])]
        for title, rows in sections.items()
    }


def _content(labelled: Labelled) -> dict[str, str]:
    if "text" in labelled.row.cells:
        return {"text": labelled.row.cells["text"]}
    try:
        page = to_page(decode(read_image(labelled.row)), PIXELS)
    except ResponseError as error:
        return {"text": f"({error})"}
    file = io.BytesIO()
    Image.fromarray(page.pixels).save(file, "PNG")
    return {"image": base64.b64encode(file.getvalue()).decode()}
