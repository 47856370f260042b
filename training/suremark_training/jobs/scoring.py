"""Bulk scoring on Ray Data: one task reads the table, actors score its blocks, and the driver writes them in order."""

import json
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

from suremark.bulk import Scores, Source, check_files, score_rows, write_scores
from suremark.errors import SuremarkError
from suremark.inputs.tables import Row
from suremark.progress import Progress
from suremark.results import ItemInfo
from suremark.store import Store
from suremark_training.jobs.cluster import Cluster

BLOCK_ROWS = {"drawing": 32, "text": 512}


class Blocks(ray.data.Datasource):
    """Our own table reader as a source, so that a job reads a file exactly as a local run does."""

    def __init__(self, source: Source, info: ItemInfo) -> None:
        super().__init__()
        self._source, self._info = source, info

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        source, info = self._source, self._info

        def read() -> Iterator[pa.Table]:
            rows = source.rows(info)
            while block := [vars(row) for row in islice(rows, BLOCK_ROWS[info.kind])]:
                yield pa.table({"rows": [json.dumps(block)]})

        return [ray.data.ReadTask(read, BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None))]


class BlockScorer:
    """An actor. It loads its model once."""

    def __init__(self, store: Store, info: ItemInfo, engine: str | None) -> None:
        from suremark.models.runtime import Runtime
        from suremark.scorer import Scorer

        self._scorer, self._info = Scorer(store, Runtime.detect(engine)), info

    def __call__(self, batch: pa.Table) -> pa.Table:
        rows = (Row(**fields) for block in batch["rows"].to_pylist() for fields in json.loads(block))
        try:
            self._scorer.load(self._info.id, self._info.version)  # else every row would be written as an error
            reply: dict[str, Any] = {"scores": list(score_rows(self._scorer, self._info, rows))}
        except SuremarkError as error:
            reply = {"error": str(error)}
        return pa.table({"reply": [json.dumps(reply)]})


def score_in_job(store: Store, source: Source, info: ItemInfo, out: str, progress: Progress) -> Counter[str]:
    """Ray runs a lost actor's blocks again elsewhere. Scoring is idempotent, so no row is lost or doubled."""
    total, cluster = check_files(source, info, out), Cluster.join(most_cpus=1)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = context.target_min_block_size = 1  # one of our blocks to each of Ray's
    actors = min(cluster.slots, math.ceil(total / BLOCK_ROWS[info.kind]))
    replies = ray.data.read_datasource(Blocks(source, info), num_cpus=0, override_num_blocks=1).map_batches(
        BlockScorer,
        fn_constructor_args=(store, info, os.environ.get("SUREMARK_RUNTIME")),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actors),
        **cluster.resources,
    )

    def scores() -> Scores:
        try:
            for row in replies.iter_rows():
                reply = json.loads(row["reply"])
                if "error" in reply:
                    raise SuremarkError(reply["error"])
                yield from reply["scores"]
        except RayError as error:
            raise SuremarkError(f"Scoring failed on the cluster.\n{error}") from None

    return write_scores(out, info, scores(), total, progress)
