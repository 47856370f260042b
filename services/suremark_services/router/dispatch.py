"""One message, from its responses to its results: stamp versions, split by kind, forward, and restore the order."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from suremark.api import wire
from suremark.errors import ResponseError, SuremarkError
from suremark.kinds import Kind
from suremark.limits import MAX_BATCH_BYTES, MAX_BATCH_RESPONSES
from suremark.results import Decision, Reason
from suremark.scoring.batching import batches
from suremark.scoring.intake import Intake
from suremark.store import Manifest
from suremark.v1 import scoring_pb2 as pb
from suremark_services.protocol import BULK, EXPRESS
from suremark_services.router.access import Caller
from suremark_services.router.catalog import Catalog
from suremark_services.router.lanes import Lane, Lanes
from suremark_services.router.metrics import Metrics
from suremark_services.router.upstream import ScorerConnection

RESULT_BYTES = 1_024  # what a response costs the queue beyond its own size
FORBIDDEN = ResponseError(Reason.FORBIDDEN, "this key does not cover that item")


class TooLarge(SuremarkError):
    """A message is past the limits."""


class Overloaded(SuremarkError):
    """A queue is full."""


@dataclass(frozen=True)
class Dispatcher:
    lanes: Lanes
    scorers: Mapping[Kind, ScorerConnection]
    metrics: Metrics

    def submit(
        self, responses: Sequence[pb.Response], caller: Caller, catalog: Catalog
    ) -> asyncio.Task[list[pb.Result]]:
        """Queue the message or refuse it, at once. Cancelling the task stops its work and frees its place."""
        sizes = [response.ByteSize() for response in responses[: MAX_BATCH_RESPONSES + 1]]
        if len(sizes) > MAX_BATCH_RESPONSES or sum(sizes) > MAX_BATCH_BYTES:
            raise TooLarge(
                f"A message takes at most {MAX_BATCH_RESPONSES:,} responses and {MAX_BATCH_BYTES // 2**20} MB. "
                "Send more as several messages of one ScoreStream."
            )
        found = [
            catalog.find(r.item, r.version if r.HasField("version") else None)
            if caller.may_score(r.item)
            else FORBIDDEN
            for r in responses
        ]
        rows_of = defaultdict(list)
        for row, manifest in enumerate(found):
            if isinstance(manifest, Manifest):
                responses[row].version = manifest.version
                rows_of[manifest.item.response_kind].append(row)
        queued = {self.lanes.choose(kind, len(rows)): rows for kind, rows in rows_of.items()}
        size = sum(sizes) + RESULT_BYTES * len(sizes)  # the whole message is held until its last result
        if not all(lane.has_room(caller.name, size) for lane in queued):
            raise Overloaded("The service is overloaded. Send the message again after a pause.")

        def leave(_: object) -> None:
            for lane in queued:
                lane.leave(caller.name, size)

        for lane in queued:
            lane.enter(caller.name, size)
        task = asyncio.create_task(self._score(responses, sizes, found, queued, caller))
        task.add_done_callback(leave)
        return task

    async def _score(
        self,
        responses: Sequence[pb.Response],
        sizes: list[int],
        found: list[Manifest | SuremarkError],
        queued: dict[Lane, list[int]],
        caller: Caller,
    ) -> list[pb.Result]:
        started = time.perf_counter()
        answers: list[pb.Result | Manifest | SuremarkError] = list(found)
        alerts = [False] * len(responses)  # that a scorer raised, which stand even where it then failed

        async def forward(lane: Lane, chunks: Iterator[list[int]]) -> None:
            for rows in chunks:
                async with lane.turn(caller.name):
                    replies = await self.scorers[lane.kind].score(lane.name, [responses[row] for row in rows])
                for row, reply in zip(rows, replies, strict=True):
                    # A scorer that failed may not have read the item's alert phrases, so errors are made here.
                    failed = isinstance(reply, pb.Result) and reply.decision == Decision.ERROR
                    answers[row] = ResponseError(Reason(reply.reason), reply.detail) if failed else reply
                    alerts[row] = isinstance(reply, pb.Result) and reply.alert

        async with asyncio.TaskGroup() as forwarding:
            for lane, rows in queued.items():
                costs = lane.kind.costs
                if costs.by_size:
                    rows.sort(key=sizes.__getitem__)
                chunks = batches(rows, costs.chunk, sizes.__getitem__, costs.chunk_bytes)
                for _ in range(min(lane.width, len(rows))):
                    forwarding.create_task(forward(lane, chunks))

        def result(response: pb.Response, manifest: object, answer: object, alert: bool) -> pb.Result:
            if isinstance(answer, pb.Result):
                return answer
            assert isinstance(answer, SuremarkError)
            known = manifest if isinstance(manifest, Manifest) else None
            intake = Intake.of(wire.decode_response(response), known)
            return wire.encode_result(replace(intake, alert=alert or intake.alert).failed(answer))

        results = map(result, responses, found, answers, alerts)
        # Screening many failed texts for alerts takes seconds, which other callers must not wait for.
        all_answered = all(isinstance(answer, pb.Result) for answer in answers)
        ordered = list(results) if all_answered else await asyncio.to_thread(list, results)
        slowest = BULK if any(lane.name == BULK for lane in queued) else EXPRESS
        self.metrics.record(ordered, slowest, time.perf_counter() - started)
        return ordered
