"""Score a table or a folder into a scores file. A run that stops keeps its work, for the next to go on from."""

import json
import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

from tenacity import Retrying, retry_if_result, stop_before_delay, wait_exponential

from suremark.errors import SuremarkError, Taken, Unreachable
from suremark.files.outputs import check_output, holds_anything, write_table
from suremark.files.patience import patience
from suremark.progress import Progress, silent
from suremark.results import Decision, ItemInfo, Reason, is_scores_header
from suremark.scoring.parts import Parts, Run, unfinished_run
from suremark.scoring.rows import ScoreRow, Scoring, Work, score_rows, score_schema
from suremark.scoring.source import Contents, Source

# Errors that are no fault of the response. While a row has one of them, the run is not finished.
UNANSWERED = (Reason.UNAVAILABLE, Reason.MODEL_UNAVAILABLE, Reason.UNKNOWN_ITEM, Reason.NOT_LIVE, Reason.FORBIDDEN)

Describe = Callable[[str, int | None], ItemInfo]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    source: Source
    item: str
    out: str
    version: int | None = None
    overwrite: bool = False  # whether to replace a file that is not a scores file
    retry_seconds: float = 60

    def check_output(self) -> None:
        try:
            check_output(self.out, [self.source.location], None if self.overwrite else is_scores_header)
        except Taken as error:
            raise SuremarkError(f"{error} To replace it all the same, give --overwrite.") from None


@dataclass(frozen=True)
class Plan:
    """A request that has passed its checks, and the version that will score it."""

    request: Request
    info: ItemInfo
    contents: Contents
    parts: Parts

    def work(self) -> Iterator[Work]:
        return self.parts.beside(self.request.source.rows(self.info))


class Tally(NamedTuple):
    counts: Counter[str]  # of each decision, and of the alerts
    unanswered: Counter[str]  # by reason
    cause: str  # in words: the last unanswered row's, or else the last error's


class Unfinished(SuremarkError):
    """Some rows are still unanswered. `counts` are those of the scores file, and None if it was not written."""

    def __init__(self, message: str, counts: Counter[str] | None) -> None:
        super().__init__(message)
        self.counts = counts


def score_file(
    scoring: Scoring, source: Source, item: str, out: str, version: int | None = None, progress: Progress = silent
) -> Counter[str]:
    """Write one row for each response, all from one version, and count each decision and the alerts."""
    return carry_out(plan(Request(source, item, out, version), scoring.describe), partial(scored_by, scoring), progress)


def scored_by(scoring: Scoring, plan: Plan) -> Iterator[ScoreRow]:
    return score_rows(scoring, plan.info, plan.work())


def plan(request: Request, describe: Describe) -> Plan:
    """Check the output and then the table. Nothing is tried again here: what has never answered is likely misnamed."""
    request.check_output()
    info = describe(request.item, request.version)
    planned = _on_earlier_version(request, info, describe) or _checked(request, info)
    parts, was_live = planned.parts, request.version is None
    parts.begin(
        Run(version=planned.info.version, was_live=was_live, key=parts.key, table_sha256=planned.contents.sha256)
    )
    if parts.names():
        log.warning("Going on from the work that is kept in %s.", parts.folder)
    else:
        request.source.warn_of_missing_images(planned.info)
    return planned


def carry_out(plan: Plan, score: Callable[[Plan], Iterator[ScoreRow]], progress: Progress = silent) -> Counter[str]:
    """The output is written from this run's own copy of its rows, which no other run can touch."""
    request = plan.request
    with patience(request.retry_seconds), tempfile.TemporaryFile("w+") as copy:

        def one_pass() -> Tally:
            return _copied(plan.parts.keeping(score(plan)), copy, plan.contents.rows, progress)

        try:
            tally = one_pass()
            if tally.unanswered and request.retry_seconds:
                log.warning("%d rows were not answered. Trying them again.", tally.unanswered.total())
                tally = _until_answered(one_pass, request.retry_seconds)
            request.check_output()  # again, since hours may have passed
            in_vain = tally.counts[Decision.ERROR] == plan.contents.rows and not request.overwrite
            if written := not ((tally.unanswered or in_vain) and holds_anything(request.out)):
                write_table(request.out, score_schema(plan.info), map(json.loads, copy))
        except SuremarkError as error:
            raise SuremarkError(f"{error} {_how_to_go_on(plan)}") from None
    if tally.unanswered:
        reasons = ", ".join(f"{count} {reason}" for reason, count in tally.unanswered.items())
        left = "" if written else f"{request.out} was left as it was. "
        message = f"Not every row was scored: {reasons} ({tally.cause}). {left}{_how_to_go_on(plan)}"
        raise Unfinished(message, tally.counts if written else None)
    plan.parts.remove()
    if not written:  # as when the volume of images has come unmounted
        raise SuremarkError(
            f"Every row is an error ({tally.cause}), so {request.out} was left as it was. "
            "To replace it all the same, give --overwrite."
        )
    return tally.counts


def _checked(request: Request, info: ItemInfo) -> Plan:
    return Plan(request, info, request.source.check(info), Parts(request.out, info))


def _on_earlier_version(request: Request, live: ItemInfo, describe: Describe) -> Plan | None:
    """An unfinished run of this same table goes on with the version that was live when it began."""
    run = unfinished_run(request.out)
    if request.version is not None or run is None or not run.was_live or run.version == live.version:
        return None
    try:
        planned = _checked(request, describe(request.item, run.version))
    except Unreachable:
        raise
    except SuremarkError:  # that version is gone, or the table is no longer one that it reads
        return None
    if (planned.parts.key, planned.contents.sha256) != (run.key, run.table_sha256) or not planned.parts.names():
        return None
    advice = "This run began on version %d, and keeps to it. To score with the live one, give --version %d."
    log.warning(advice, run.version, live.version)
    return planned


def _copied(scores: Iterator[ScoreRow], copy: IO[str], total: int, progress: Progress) -> Tally:
    """Put the rows in `copy`, ready to be read."""
    counts, unanswered, cause = Counter[str](), Counter[str](), ""
    copy.seek(0)
    copy.truncate()
    progress("Scoring", done := 0, total)
    for done, row in enumerate(scores, 1):
        copy.write(f"{json.dumps(row)}\n")
        counts[row["decision"]] += 1
        counts["alert"] += row["alert"]
        if row["reason"] in UNANSWERED:
            unanswered[row["reason"]] += 1
            cause = row["detail"]
        elif row["detail"] and not unanswered:
            cause = row["detail"]
        progress("Scoring", done, total)
    if done != total:
        raise SuremarkError(f"{done} rows were scored of {total}. Did the input change?")
    copy.seek(0)
    return Tally(counts, unanswered, cause)


def _until_answered(one_pass: Callable[[], Tally], seconds: float) -> Tally:
    """The last pass's tally. Each pass sends only the rows that are not yet kept."""
    return Retrying(
        retry=retry_if_result(lambda tally: bool(tally.unanswered)),
        wait=wait_exponential(max=15),
        stop=stop_before_delay(seconds),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(one_pass)


def _how_to_go_on(plan: Plan) -> str:
    return f"Run the same command again to go on from the work that is kept in {plan.parts.folder}."
