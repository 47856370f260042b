"""Score a table or a folder into a scores file, through a local scorer or a service."""

import logging
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from suremark.errors import ResponseError, SuremarkError
from suremark.files.outputs import check_output, write_table
from suremark.inputs.responses import Ids, read_rows, with_images
from suremark.inputs.tables import Row, listed, refuse
from suremark.progress import Progress, silent
from suremark.results import ItemInfo, Response, Result, score_columns
from suremark.scoring.intake import Intake, in_read_behind

Scores = Iterator[dict[str, Any]]

log = logging.getLogger(__name__)


class Scoring(Protocol):
    def describe(self, item: str, version: int | None = None) -> ItemInfo: ...

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]: ...


@dataclass(frozen=True)
class Source:
    """A table of responses, or a folder of images."""

    location: str
    encoding: str = "utf-8"

    def rows(self, info: ItemInfo) -> Iterator[Row]:
        return read_rows(self.location, info.columns, self.encoding)


def score_file(
    scoring: Scoring, source: Source, item: str, out: str, version: int | None = None, progress: Progress = silent
) -> Counter[str]:
    """Write one row for each response, all from one version, and count each decision and the alerts."""
    info = scoring.describe(item, version)
    total = check_files(source, info, out)
    return write_scores(out, info, score_rows(scoring, info, source.rows(info)), total, progress)


def check_files(source: Source, info: ItemInfo, out: str) -> int:
    """Count the responses, so that a fault in the table shows now and not hours in.

    A missing image fails only its own row. A repeated id stops the run, since its score could go to the wrong student.
    """
    check_output(out, [source.location])
    hashes, missing = array("q"), []  # 8 bytes a row, where the ids themselves would take 100
    for row, _, problem in with_images(source.rows(info), most=0):
        hashes.append(hash(row.cells["id"].strip()))
        if problem:
            missing.append(f"{row.place}: {problem}.")
    if not hashes:
        raise SuremarkError(f"{source.location} holds no responses.")
    # Only the rows whose hashes collide are read again, to compare the ids themselves.
    ordered = np.sort(hashes)
    suspects, ids = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()), Ids()
    rows = (row for row in source.rows(info) if hash(row.cells["id"].strip()) in suspects) if suspects else ()
    if repeated := [problem for row in rows for problem in ids.problems(row, row.cells["id"].strip())]:
        refuse(repeated + missing)
    if missing:
        log.warning("These rows will be written as errors:\n%s", listed(missing))
    return len(hashes)


def score_rows(scoring: Scoring, info: ItemInfo, rows: Iterable[Row]) -> Scores:
    """One row of scores for each row, in order. A row whose image cannot be fetched fails without being sent."""
    places: deque[Result | None] = deque()  # in the rows' order, None where the result is the scorer's to give

    def responses() -> Iterator[Response]:
        for row, image, problem in with_images(rows):
            name = row.cells["id"].strip()
            places.append(_unread(name, info, problem) if problem else None)
            if not problem:
                yield Response(name, info.id, image, row.cells.get("text"), info.version)

    for result in scoring.stream(responses()):
        while failure := places.popleft():
            yield failure.row()
        yield result.row()
    yield from (failure.row() for failure in places if failure)


def _unread(name: str, info: ItemInfo, problem: ResponseError) -> Result:
    read_behind = in_read_behind(info.id, name, info.read_behind)
    return Intake(name, info.id, info.version, sha256="", alert=False, read_behind=read_behind).failed(problem)


def score_schema(info: ItemInfo) -> dict[str, type]:
    """The columns of the scores file, and their types."""
    schema: dict[str, type] = dict.fromkeys(score_columns(info.levels), str)
    schema |= {f"{name}_p_{level}": float for name, levels in info.levels.items() for level in levels}
    return schema | {"version": int, "views": int, "confidence": float, "alert": bool, "read_behind": bool}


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

    write_table(out, score_schema(info), counted())
    return counts
