"""The report's charts, as SVG images in base64. They hold only numbers and our own words."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

BLUE, ORANGE, GREY = "#1f5fa8", "#c8551b", "#8a94a0"


def risk_coverage(trait: dict[str, Any], coverage: float) -> str:
    axes = _axes("Share of responses that the engine scores", "Disagreement with the rater")
    points = [
        (1 - r["deferred"], 1 - r["accepted_exact"]) for r in trait["workload"] if r["accepted_exact"] is not None
    ]
    axes.plot([x for x, _ in points], [y for _, y in points], color=BLUE, label="At each threshold")
    if (exact := trait["accepted"]["exact"]) is not None:
        axes.plot(coverage, 1 - exact, "o", color=ORANGE, markersize=8, label="As set", clip_on=False)
    if trait["human_human"]:
        axes.axhline(1 - trait["human_human"]["exact"], color=GREY, linestyle="--", label="Second rater")
    axes.set(xlim=(0, 1), ylim=(0, max(0.1, 1.1 * axes.get_ylim()[1])))
    return _encode(axes)


def calibration(trait: dict[str, Any]) -> str:
    axes = _axes("Confidence", "Agreement with the rater")
    bins = trait["calibration"]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", label="Perfect calibration")
    sizes = [10 + 300 * b["n"] / trait["engine"]["n"] for b in bins]
    x, y = [b["confidence"] for b in bins], [b["exact"] for b in bins]
    axes.scatter(x, y, sizes, color=BLUE, label="Observed (area: responses)", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _encode(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.6, 3.1)).subplots(gridspec_kw={"left": 0.15, "right": 0.95, "bottom": 0.16, "top": 0.95})
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebef")
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return axes


def _encode(axes: Axes) -> str:
    axes.legend(frameon=False, fontsize=9, loc="best")
    file = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="svg", metadata={"Date": None})
    return base64.b64encode(file.getvalue()).decode()
