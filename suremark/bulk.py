"""Score a table or a folder into a scores file, through a local scorer or a service."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from suremark.errors import ResponseError, SuremarkError
from suremark.inputs.responses import read_rows, with_images
from suremark.inputs.tables import Row
from suremark.outputs import check_output, write_table
from suremark.progress import Progress, silent
from suremark.results import ItemInfo, Response, Result, score_columns

Scores = Iterator[dict[str, Any]]


class Scoring(Protocol):
    def describe(self, item: str, version: int | None = None) -> ItemInfo: ...

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]: ...


def score_file(
    scoring: Scoring, source: str, item: str, out: str, version: int | None = None, progress: Progress = silent
) -> Counter[str]:
    """Write one row for each response, all from one version, and count each decision and the alerts."""
    info = scoring.describe(item, version)
    total = check_files(source, info, out)
    return write_scores(out, info, score_rows(scoring, info, read_rows(source, info.columns)), total, progress)


def check_files(source: str, info: ItemInfo, out: str) -> int:
    """Count the responses, so that a fault in the table shows now and not hours in."""
    check_output(out, [source])
    total = sum(1 for _ in read_rows(source, info.columns))
    if not total:
        raise SuremarkError(f"{source} holds no responses.")
    return total


def score_rows(scoring: Scoring, info: ItemInfo, rows: Iterable[Row]) -> Scores:
    unread: deque[ResponseError | None] = deque()

    def responses() -> Iterator[Response]:
        for row, image, problem in with_images(rows):
            unread.append(problem)  # such a response is sent empty, to keep its place, and comes back as an error
            yield Response(row.cells["id"].strip(), info.id, image, row.cells.get("text"), info.version)

    for result in scoring.stream(responses()):
        if problem := unread.popleft():
            result.reason, result.detail = problem.reason, problem.detail
        yield result.row()


def write_scores(out: str, info: ItemInfo, scores: Scores, total: int, progress: Progress) -> Counter[str]:
    counts: Counter[str] = Counter()

    def counted() -> Scores:
        progress("Scoring", done := 0, total)
        for done, row in enumerate(scores, 1):
            counts[row["decision"]] += 1
            counts["alert"] += row["alert"]
            progress("Scoring", done, total)
            yield row
        if done != total:
            raise SuremarkError(f"{done} rows were scored of {total}. Did the input change? Run the command again.")

    schema: dict[str, type] = dict.fromkeys(score_columns(info.levels), str)
    schema |= {f"{name}_p_{level}": float for name, levels in info.levels.items() for level in levels}
    schema |= {"version": int, "views": int, "confidence": float, "alert": bool, "read_behind": bool}
    write_table(out, schema, counted())
    return counts
