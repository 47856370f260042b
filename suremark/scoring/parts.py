"""The work of an unfinished run, kept in a hidden folder beside its output.

    .OUTPUT.parts/run.json       what the latest run set out to do
    .OUTPUT.parts/KEY-N.json     the scores of the N-th stretch of the table, by the version and release that KEY names

A kept row is only an offer: it is used where its id and its hash are those of the response now at its place. So a part
that is lost, out of date, or written by another run at the same time can cost work, but cannot change a score.
"""

import hashlib
import json
import logging
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version as release
from itertools import chain, count, islice, repeat

from pydantic import BaseModel

from suremark import files
from suremark.errors import Missing, SuremarkError, Unreachable
from suremark.inputs.tables import Row
from suremark.results import Decision, ItemInfo
from suremark.scoring.rows import ScoreRow, Work

PART_ROWS = 1_024
SAVE_SECONDS = 20  # a part that fills slowly is also saved as it grows
PRIVATE = 0o600

log = logging.getLogger(__name__)


class Run(BaseModel):
    version: int
    was_live: bool  # whether the version was taken because it was live, and not asked for by number
    key: str
    table_sha256: str


class Parts:
    def __init__(self, out: str, info: ItemInfo) -> None:
        self.folder = parts_folder(out)
        # An older service gives no fingerprint. Nothing then shows that another run had the same model.
        model = f"{release('suremark')} {info.id} {info.version} {info.fingerprint or secrets.token_hex()}"
        self.key = hashlib.sha256(model.encode()).hexdigest()[:16]

    def begin(self, run: Run) -> None:
        """This write also shows, before any work is done, that the output's place can be written to."""
        files.write(_record(self.folder), run.model_dump_json().encode(), mode=PRIVATE)

    def names(self) -> set[str]:
        with _passed_over():
            return {name for name in files.listing(self.folder) if name.startswith(self.key)}
        return set()

    def beside(self, rows: Iterable[Row]) -> Iterator[Work]:
        """Each row, with the scores that are kept for its place."""
        names = self.names()
        parts = (self._read(number) if self._name(number) in names else [] for number in count())
        places = chain.from_iterable(islice(chain(part, repeat(None)), PART_ROWS) for part in parts)
        return zip(rows, places, strict=False)

    def keeping(self, scores: Iterable[ScoreRow]) -> Iterator[ScoreRow]:
        """The same rows, saved as they pass."""
        remaining, saved_at = iter(scores), time.monotonic()
        for number in count():
            part: list[ScoreRow] = []
            for row in islice(remaining, PART_ROWS):
                part.append(row)
                yield row
                if time.monotonic() - saved_at > SAVE_SECONDS:
                    self._save(number, part)
                    saved_at = time.monotonic()
            self._save(number, part)
            saved_at = time.monotonic()
            if len(part) < PART_ROWS:
                return

    def remove(self) -> None:
        try:
            with suppress(Missing):  # if deleting is denied, the record must still not hold a later run to this version
                files.write(_record(self.folder), b"", mode=PRIVATE)
            files.remove_folder(self.folder)
        except SuremarkError as error:
            log.warning("%s is no longer needed, and can be deleted. %s", self.folder, error)

    def _save(self, number: int, part: list[ScoreRow]) -> None:
        if any(row["decision"] != Decision.ERROR for row in part):  # errors are never used again
            with suppress(Missing):  # another run has just finished, and removed the folder
                files.write(os.path.join(self.folder, self._name(number)), json.dumps(part).encode(), mode=PRIVATE)

    def _read(self, number: int) -> list[ScoreRow]:
        with _passed_over():
            return list(json.loads(files.read(os.path.join(self.folder, self._name(number)))))
        return []

    def _name(self, number: int) -> str:
        return f"{self.key}-{number}.json"


def parts_folder(out: str) -> str:
    """Hidden, so that a scan for images passes over it."""
    return os.path.join(os.path.dirname(out), f".{os.path.basename(out)}.parts")


def unfinished_run(out: str) -> Run | None:
    with _passed_over():
        return Run.model_validate_json(files.read(_record(parts_folder(out))))
    return None


def _record(folder: str) -> str:
    return os.path.join(folder, "run.json")


@contextmanager
def _passed_over() -> Iterator[None]:
    """What is absent, damaged or not ours to read counts as not kept. An outage does not."""
    try:
        yield
    except Unreachable:
        raise
    except (SuremarkError, ValueError):
        pass
