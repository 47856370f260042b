"""The validation report: one HTML file that needs nothing else."""

from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader

from suremark.items import Gates, Rubric
from suremark.store import Manifest
from suremark_training.gaming.tricks import TRICKS
from suremark_training.validation import charts

REASONS = {
    "low_confidence": "low confidence",
    "unfamiliar": "unlike the training responses",
    "nearly_blank": "faint or nearly blank",
    "nonsense": "taken for nonsense",
    "copied_prompt": "copied from the prompt",
    "other_language": "in another language",
    "refusal": "declined to answer",
    "too_long": "too long for the model",
    "alert": "safety alert",
}


def number(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else f"{round(value, 3) + 0:.3f}"


def percent(value: float | None, digits: int = 0) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.{digits}%}"


def render_report(
    item: Rubric,
    limits: Gates,
    figures: dict[str, Any],
    manifest: Manifest | None = None,
    gallery: dict[str, Any] | None = None,
) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    templates.filters |= {"number": number, "percent": percent, "sentence": lambda words: words[0].upper() + words[1:]}
    return templates.get_template("report.html").render(
        item=item,
        limits=limits,
        figures=figures,
        manifest=manifest,
        gallery=gallery,
        charts=charts,
        reasons=REASONS,
        tricks=TRICKS,
        date=manifest.created if manifest else datetime.now(UTC),
    )
