"""Score a table or a folder into a scores file, through a local scorer or a service."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from suremark.errors import ResponseError, SuremarkError
from suremark.inputs.responses import read_image, read_rows
from suremark.outputs import check_output, write_table
from suremark.progress import Progress, silent
from suremark.results import ItemInfo, Response, Result, score_columns


class Scoring(Protocol):
    def describe(self, item: str, version: int | None = None) -> ItemInfo: ...

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]: ...


def score_file(
    scoring: Scoring, source: str, item: str, out: str, version: int | None = None, progress: Progress = silent
) -> Counter[str]:
    """Write one row for each response, all from one version, and count each decision and the alerts."""
    check_output(out, [source])
    info = scoring.describe(item, version)
    total = sum(1 for _ in read_rows(source, info.columns))  # a fault in the table shows now, not hours in
    if not total:
        raise SuremarkError(f"{source} holds no responses.")
    unread: deque[ResponseError | None] = deque()
    counts: Counter[str] = Counter()

    def responses() -> Iterator[Response]:
        for row in read_rows(source, info.columns):
            image = problem = None
            try:
                image = read_image(row) if "image" in row.cells else None
            except ResponseError as error:  # it is sent empty, to keep its place, and comes back as an error
                problem = error
            unread.append(problem)
            yield Response(row.cells["id"].strip(), item, image, row.cells.get("text"), info.version)

    def rows() -> Iterator[dict[str, Any]]:
        progress("Scoring", 0, total)
        done = 0
        for done, result in enumerate(scoring.stream(responses()), 1):
            if problem := unread.popleft():
                result.reason, result.detail = problem.reason, problem.detail
            counts[result.decision] += 1
            counts["alert"] += result.alert
            progress("Scoring", done, total)
            yield result.row()
        if done != total:
            raise SuremarkError(f"{source} changed while it was being scored. Run the command again.")

    write_table(out, _schema(info), rows())
    return counts


def _schema(info: ItemInfo) -> dict[str, type]:
    schema: dict[str, type] = dict.fromkeys(score_columns(info.levels), str)
    schema |= {f"{name}_p_{level}": float for name, levels in info.levels.items() for level in levels}
    return schema | {"version": int, "views": int, "confidence": float, "alert": bool, "read_behind": bool}
