"""Turn a table's rows into the rows of a scores file, and score only those that an earlier run did not."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Any, Protocol

from suremark.errors import ResponseError
from suremark.inputs.responses import with_images
from suremark.inputs.tables import Row
from suremark.results import Decision, ItemInfo, Response, Result, score_columns
from suremark.scoring.intake import Intake, in_read_behind, response_sha256

MOST_WAITING = 16_384  # rows that may wait in memory, in order, behind one that is with the scorer

ScoreRow = dict[str, Any]
Work = tuple[Row, ScoreRow | None]  # with what an earlier run of the same version gave at that place in the table


class Scoring(Protocol):
    def describe(self, item: str, version: int | None = None) -> ItemInfo: ...

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]: ...


def score_schema(info: ItemInfo) -> dict[str, type]:
    """The columns of the scores file, and their types."""
    schema: dict[str, type] = dict.fromkeys(score_columns(info.levels), str)
    schema |= {f"{name}_p_{level}": float for name, levels in info.levels.items() for level in levels}
    return schema | {"version": int, "views": int, "confidence": float, "alert": bool, "read_behind": bool}


def score_rows(scoring: Scoring, info: ItemInfo, work: Iterable[Work]) -> Iterator[ScoreRow]:
    """One row of scores for each row, in order."""
    entries = _entries(info, work)
    waiting: deque[ScoreRow | None] = deque()  # in the rows' order, None where the row is the scorer's to give
    more = True

    def responses() -> Iterator[Response]:
        """They end early where many rows need no scorer, since it answers only a batch that is full or the last."""
        nonlocal more
        for entry in entries:
            waiting.append(None if isinstance(entry, Response) else entry)
            if isinstance(entry, Response):
                yield entry
            if len(waiting) >= MOST_WAITING:
                return
        more = False

    while more:
        for result in scoring.stream(responses()):
            while settled := waiting.popleft():
                yield settled
            yield _row(result, info)
        yield from filter(None, waiting)
        waiting.clear()


def _entries(info: ItemInfo, work: Iterable[Work]) -> Iterator[Response | ScoreRow]:
    """For each row, its scores where they need no scorer, and otherwise the response to send."""
    ahead, behind = tee(work)
    for (row, image, problem), (_, earlier) in zip(with_images(row for row, _ in ahead), behind, strict=True):
        response = Response(row.cells["id"].strip(), info.id, image, row.cells.get("text"), info.version)
        if problem:
            yield _unread(response, info, problem).row()
        else:
            yield earlier if earlier and _still_holds(earlier, response) else response


def _still_holds(earlier: ScoreRow, response: Response) -> bool:
    same = (earlier["id"], earlier["sha256"]) == (response.id, response_sha256(response))
    return same and earlier["decision"] != Decision.ERROR


def _unread(response: Response, info: ItemInfo, problem: ResponseError) -> Result:
    read_behind = in_read_behind(info.id, response.id, info.read_behind)
    return Intake(response.id, info.id, info.version, sha256="", alert=False, read_behind=read_behind).failed(problem)


def _row(result: Result, info: ItemInfo) -> ScoreRow:
    """A cell can name any file, so only a file that proved to be an image has its hash written."""
    unproven = "image" in info.columns and result.decision is Decision.ERROR
    return result.row() | {"sha256": None} if unproven else result.row()
