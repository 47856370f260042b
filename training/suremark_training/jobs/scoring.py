"""Bulk scoring on Ray Data: one task reads the table, actors score its blocks, and the driver gets them in order."""

import math
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.exceptions import RayError

from suremark.errors import SuremarkError
from suremark.files.outputs import arrow_schema
from suremark.files.patience import patience
from suremark.inputs.tables import Row
from suremark.kinds import KINDS
from suremark.scoring.bulk import Plan
from suremark.scoring.rows import ScoreRow, Work, score_rows, score_schema
from suremark.store import Store
from suremark_training.jobs.cluster import Cluster

# A user's mistake comes back in this column, since Ray would wrap an exception in a traceback. No trait has this name.
FAILURE = " failure"


class Blocks(ray.data.Datasource):
    """Our own table reader as a source, so that a job reads a file exactly as a local run does."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan, self.rows_each = plan, KINDS[plan.info.kind].costs.block
        row = arrow_schema({"table": str, "number": int, **dict.fromkeys(plan.info.columns, str)})
        self._schema = row.append(pa.field("kept", pa.struct(arrow_schema(score_schema(plan.info)))))

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        return [ray.data.ReadTask(self.tables, BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None))]

    def tables(self) -> Iterator[pa.Table]:
        with patience(self._plan.request.retry_seconds):
            work = self._plan.work()
            while block := list(islice(work, self.rows_each)):
                yield self._table(block)

    def bytes_each(self) -> int:
        """About how large a block of rows that have yet to be scored is."""
        rows = islice(self._plan.request.source.rows(self._plan.info), self.rows_each)
        return int(self._table([(row, None) for row in rows]).nbytes)

    def _table(self, block: list[Work]) -> pa.Table:
        records = [{"table": row.table, "number": row.number, **row.cells, "kept": kept} for row, kept in block]
        return pa.Table.from_pylist(records, self._schema)


class BlockScorer:
    """An actor. It loads its model once."""

    def __init__(self, store: Store, plan: Plan, engine: str | None) -> None:
        from suremark.models.runtime import Runtime
        from suremark.scoring.scorer import Scorer

        self._scorer, self._info = Scorer(store, Runtime.detect(engine)), plan.info
        self._retry_seconds = plan.request.retry_seconds
        self._schema = arrow_schema(score_schema(plan.info) | {FAILURE: str})

    def __call__(self, block: pa.Table) -> pa.Table:
        rows = (Row(cells.pop("table"), cells.pop("number"), cells) for cells in block.drop_columns("kept").to_pylist())
        try:
            with patience(self._retry_seconds):
                self._scorer.load(self._info.id, self._info.version)  # or say why not, once and not in every row
                scores = list(score_rows(self._scorer, self._info, zip(rows, block["kept"].to_pylist(), strict=True)))
        except SuremarkError as error:
            scores = [{FAILURE: str(error)}]
        return pa.Table.from_pylist(scores, self._schema)


def scored_on_cluster(store: Store, plan: Plan) -> Iterator[ScoreRow]:
    """Ray runs a lost actor's blocks again elsewhere. Scoring is idempotent, so no row is lost or doubled."""
    cluster, blocks = Cluster.join(most_cpus=1), Blocks(plan)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    # Ray sizes its blocks in bytes, and by default would gather a whole table into one, for one actor.
    context.target_max_block_size = context.target_min_block_size = blocks.bytes_each()
    scored = ray.data.read_datasource(blocks, num_cpus=0, override_num_blocks=1).map_batches(
        BlockScorer,
        fn_constructor_args=(store, plan, os.environ.get("SUREMARK_RUNTIME")),
        batch_size=blocks.rows_each,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(cluster.slots, math.ceil(plan.contents.rows / blocks.rows_each))),
        **cluster.resources,
    )
    try:
        for table in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
            for row in table.to_pylist():
                if failure := row.pop(FAILURE):
                    raise SuremarkError(failure)
                yield row
    except RayError as error:
        raise SuremarkError(f"Scoring failed on the cluster.\n{error}") from None
