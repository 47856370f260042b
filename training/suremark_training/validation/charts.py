"""The report's charts, as SVG images in base64. They hold only numbers and our own words."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

BLUE, ORANGE, GREY, GREEN, RED = "#1f5fa8", "#c8551b", "#6b7580", "#1d7a46", "#b3261e"


def trade_off(figures: dict[str, Any]) -> str:
    """Quality against rater work, with the limit and the threshold in use."""
    axes, chosen = _axes("Share of responses that raters score", figures["measure"], (9, 3.9)), figures["chosen"]
    points = [point for point in figures["points"] if point["bound"] is not None]
    work, quality, bound = ([point[key] for point in points] for key in ("rater_work", "quality", "bound"))
    passing = [point["passes"] for point in points]
    if any(passing):
        full_height: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "step": "mid", "linewidth": 0}
        axes.fill_between(work, 0, 1, where=passing, color=GREEN, alpha=0.1, label="Every gate holds", **full_height)
    axes.plot(work, quality, color=BLUE, linewidth=2, label="Measured")
    axes.fill_between(work, bound, quality, color=BLUE, alpha=0.18, linewidth=0, label="Margin of error")
    if figures["second_rater"] is not None:
        axes.axhline(figures["second_rater"], color=GREY, linestyle=":", label="A second human")
    axes.axhline(figures["limit"], color=RED, linestyle="--", label="Limit")
    if chosen["quality"] is not None:
        axes.plot(
            chosen["rater_work"], chosen["quality"], "o", color=ORANGE, markersize=9, label="In use", clip_on=False
        )
    if not figures["measure"].startswith("Exact"):
        axes.yaxis.set_major_formatter("{x:.2f}")
    axes.set(xlim=(0, 1))
    return _encode(axes, loc="center left", bbox_to_anchor=(1, 0.5))


def calibration(trait: dict[str, Any]) -> str:
    axes = _axes("Confidence", "Agreement with the rater")
    bins = trait["calibration"]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", label="Perfect calibration")
    sizes = [10 + 300 * b["n"] / trait["engine"]["n"] for b in bins]
    x, y = [b["confidence"] for b in bins], [b["exact"] for b in bins]
    axes.scatter(x, y, sizes, color=BLUE, label="Observed (area: responses)", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _encode(axes, loc="best")


def _axes(x_label: str, y_label: str, inches: tuple[float, float] = (4.6, 3.1)) -> Axes:
    axes = Figure(figsize=inches, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebef")
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return axes


def _encode(axes: Axes, **legend: Any) -> str:
    axes.legend(frameon=False, fontsize=9, **legend)
    file = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="svg", metadata={"Date": None})
    return base64.b64encode(file.getvalue()).decode()
