"""What bulk scoring reads, and the checks that show a fault in it at the start and not hours in."""

import hashlib
import logging
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suremark.errors import SuremarkError
from suremark.inputs.responses import Ids, read_rows, with_images
from suremark.inputs.tables import Row, listed, refuse
from suremark.results import ItemInfo

log = logging.getLogger(__name__)


class Contents(NamedTuple):
    rows: int
    sha256: str  # of the cells that are read, and so of the images' names but not of their bytes


@dataclass(frozen=True)
class Source:
    """A table of responses, or a folder of images."""

    location: str
    encoding: str = "utf-8"

    def rows(self, info: ItemInfo) -> Iterator[Row]:
        return read_rows(self.location, info.columns, self.encoding)

    def check(self, info: ItemInfo) -> Contents:
        """A repeated id stops the run, since its score could go to the wrong student."""
        hashes, digest = array("q"), hashlib.sha256()  # 8 bytes a row, where the ids themselves would take 100
        for row in self.rows(info):
            hashes.append(hash(row.cells["id"].strip()))
            digest.update(repr(sorted(row.cells.items())).encode())
        if not hashes:
            raise SuremarkError(f"{self.location} holds no responses.")
        # Only the rows whose hashes collide are read again, to compare the ids themselves.
        ordered = np.sort(hashes)
        suspects, ids = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()), Ids()
        rows = (row for row in self.rows(info) if hash(row.cells["id"].strip()) in suspects) if suspects else ()
        if repeated := [problem for row in rows for problem in ids.problems(row, row.cells["id"].strip())]:
            refuse(repeated + self._missing_images(info))
        return Contents(len(hashes), digest.hexdigest())

    def warn_of_missing_images(self, info: ItemInfo) -> None:
        if missing := self._missing_images(info):
            log.warning("These rows will be written as errors:\n%s", listed(missing))

    def _missing_images(self, info: ItemInfo) -> list[str]:
        rows = self.rows(info) if "image" in info.columns else ()
        return [f"{row.place}: {problem}." for row, _, problem in with_images(rows, most=0) if problem]
