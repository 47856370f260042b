"""`suremark evaluate`."""

import json
import sys

from suremark import files
from suremark.errors import SuremarkError
from suremark.items import Item
from suremark_cli.display import print_figures
from suremark_training.validation.evaluation import evaluate


def evaluate_scores(
    item: Item, scores: str, labels: str, encoding: str, as_json: bool, report: str | None, show: bool
) -> None:
    if show and not report:
        raise SuremarkError("--gallery adds to the report. Give --report FILE.html as well.")
    if report and not report.lower().endswith((".html", ".htm")):
        raise SuremarkError(f"The report is HTML, so {report} must end in .html.")
    evaluation = evaluate(item, scores, labels, with_responses=show, encoding=encoding)
    if as_json:
        print(json.dumps(evaluation.figures, indent=1, allow_nan=False))
    else:
        print_figures(evaluation.figures)
    if report:
        from suremark_training.validation.gallery import gallery
        from suremark_training.validation.report import render_report

        page = render_report(item, item.gates, evaluation.figures, gallery=gallery(item, evaluation) if show else None)
        files.write(report, page.encode())
        print(f"Report: {report}", file=sys.stderr)
