"""Bulk scoring on Ray Data: one task reads the table, actors score its blocks, and the driver writes them in order."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.exceptions import RayError

from suremark.errors import SuremarkError
from suremark.files.outputs import arrow_schema
from suremark.inputs.tables import Row
from suremark.kinds import KINDS
from suremark.progress import Progress
from suremark.results import ItemInfo
from suremark.scoring.bulk import Scores, Source, check_files, score_rows, score_schema, write_scores
from suremark.store import Store
from suremark_training.jobs.cluster import Cluster

# A user's mistake comes back in this column, since Ray would wrap an exception in a traceback. No trait has this name.
FAILURE = " failure"


class Blocks(ray.data.Datasource):
    """Our own table reader as a source, so that a job reads a file exactly as a local run does."""

    def __init__(self, source: Source, info: ItemInfo) -> None:
        super().__init__()
        self._source, self._info = source, info

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        return [ray.data.ReadTask(self.tables, BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None))]

    def tables(self) -> Iterator[pa.Table]:
        rows = self._source.rows(self._info)
        while block := list(islice(rows, KINDS[self._info.kind].costs.block)):
            yield pa.Table.from_pylist([{"table": row.table, "number": row.number, **row.cells} for row in block])


class BlockScorer:
    """An actor. It loads its model once."""

    def __init__(self, store: Store, info: ItemInfo, engine: str | None) -> None:
        from suremark.models.runtime import Runtime
        from suremark.scoring.scorer import Scorer

        self._scorer, self._info = Scorer(store, Runtime.detect(engine)), info
        self._schema = arrow_schema(score_schema(info) | {FAILURE: str})

    def __call__(self, block: pa.Table) -> pa.Table:
        rows = (Row(cells.pop("table"), cells.pop("number"), cells) for cells in block.to_pylist())
        try:
            self._scorer.load(self._info.id, self._info.version)  # else every row would be written as an error
            scores = list(score_rows(self._scorer, self._info, rows))
        except SuremarkError as error:
            scores = [{FAILURE: str(error)}]
        return pa.Table.from_pylist(scores, self._schema)


def score_in_job(store: Store, source: Source, info: ItemInfo, out: str, progress: Progress) -> Counter[str]:
    """Ray runs a lost actor's blocks again elsewhere. Scoring is idempotent, so no row is lost or doubled."""
    total, cluster = check_files(source, info, out), Cluster.join(most_cpus=1)
    blocks, block = Blocks(source, info), KINDS[info.kind].costs.block
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    # Ray sizes its blocks in bytes, and by default would gather a whole table into one, for one actor.
    context.target_max_block_size = context.target_min_block_size = next(blocks.tables()).nbytes
    scored = ray.data.read_datasource(blocks, num_cpus=0, override_num_blocks=1).map_batches(
        BlockScorer,
        fn_constructor_args=(store, info, os.environ.get("SUREMARK_RUNTIME")),
        batch_size=block,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(cluster.slots, math.ceil(total / block))),
        **cluster.resources,
    )

    def scores() -> Scores:
        try:
            for table in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
                for row in table.to_pylist():
                    if failure := row.pop(FAILURE):
                        raise SuremarkError(failure)
                    yield row
        except RayError as error:
            raise SuremarkError(f"Scoring failed on the cluster.\n{error}") from None

    return write_scores(out, info, scores(), total, progress)
