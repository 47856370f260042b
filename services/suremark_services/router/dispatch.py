"""One message, from its responses to its reply: stamp versions, split by kind, forward, and restore the order."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import cast

from suremark.api import wire
from suremark.errors import ResponseError, SuremarkError
from suremark.kinds import Kind
from suremark.results import Decision, Reason
from suremark.scoring.batching import batches
from suremark.scoring.intake import Intake
from suremark.store import Manifest
from suremark.v1 import scoring_pb2 as pb
from suremark_services.protocol import BULK, EXPRESS
from suremark_services.router.access import Caller
from suremark_services.router.accounts import Account, Overloaded
from suremark_services.router.catalog import UNLOADABLE, Catalog
from suremark_services.router.lanes import Lane, Lanes
from suremark_services.router.messages import RESULT_BYTES, Message
from suremark_services.router.metrics import Metrics
from suremark_services.router.upstream import UNAVAILABLE, ScorerConnection

FORBIDDEN = ResponseError(Reason.FORBIDDEN, "this key does not cover that item")
# The failures that are the service's own, and what the caller is told in place of a scorer's words.
OURS: dict[str, SuremarkError] = {
    Reason.MODEL_UNAVAILABLE: UNLOADABLE,
    Reason.UNAVAILABLE: UNAVAILABLE,
    Reason.INTERNAL: ResponseError(Reason.INTERNAL, "the scorer failed on this response; its log says where"),
}
ROW_WORK = 64  # routing a response, or recording its result, is like reading this many bytes
FAILED_AT_ONCE, FAILED_BYTES = 256, 2**15  # a caller's failures are made in pieces, which can be cancelled between


@dataclass
class Routed:
    """A message, with what has been found for each of its rows."""

    message: Message
    found: list[Manifest | SuremarkError]
    rows_of: dict[Kind, list[int]]


@dataclass(frozen=True)
class Dispatcher:
    lanes: Lanes
    scorers: Mapping[Kind, ScorerConnection]
    metrics: Metrics

    async def submit(self, message: Message, caller: Caller, account: Account, catalog: Catalog) -> asyncio.Task[bytes]:
        """Queue the message or refuse it. Cancelling the task stops its work and frees its place."""
        routed = await account.work(ROW_WORK * len(message.sizes), _route, message, caller, catalog)
        queued = {
            self.lanes.choose(kind, len(rows), sum(message.sizes[row] for row in rows)): rows
            for kind, rows in routed.rows_of.items()
        }
        size = message.size  # the whole message is held until its last result
        if not all(lane.has_room(caller.name, size) for lane in queued):
            raise Overloaded

        def leave(_: object) -> None:
            message.responses.clear()  # a cancelled task's frames can hold it for long
            for lane in queued:
                lane.leave(caller.name, size)

        for lane in queued:
            lane.enter(caller.name, size)
        task = asyncio.create_task(self._score(routed, queued, caller, account))
        task.add_done_callback(leave)
        return task

    async def _score(self, routed: Routed, queued: dict[Lane, list[int]], caller: Caller, account: Account) -> bytes:
        started, message, found = time.perf_counter(), routed.message, routed.found
        results: dict[int, pb.Result] = {}
        failures = {row: error for row, error in enumerate(found) if isinstance(error, SuremarkError)}

        async def forward(lane: Lane, chunks: Iterator[list[int]]) -> None:
            for rows in chunks:
                async with lane.turn(caller.name):
                    chunk = [(message.responses[row], cast(Manifest, found[row])) for row in rows]
                    replies = await self.scorers[lane.kind].score(lane.name, chunk)
                del chunk
                for row, reply in zip(rows, replies, strict=True):
                    if isinstance(reply, ResponseError):
                        failures[row] = reply
                        continue
                    results[row] = reply
                    if reply.reason in OURS:  # the scorer may not have read the item's alert phrases
                        failures[row] = OURS[reply.reason]

        async with asyncio.TaskGroup() as forwarding:
            for lane, rows in queued.items():
                costs = lane.kind.costs
                if costs.by_size:
                    rows.sort(key=message.sizes.__getitem__)
                chunks = batches(rows, costs.chunk, message.sizes.__getitem__, costs.chunk_bytes)
                for _ in range(min(lane.width, len(rows))):
                    forwarding.create_task(forward(lane, chunks))

        def fail(rows: list[int]) -> None:
            for row in rows:
                manifest = found[row]
                known = manifest if isinstance(manifest, Manifest) else None
                intake = Intake.of(wire.decode_response(message.responses[row]), known)
                alert = intake.alert or (row in results and results[row].alert)
                results[row] = wire.encode_result(replace(intake, alert=alert).failed(failures[row]))

        for rows in batches(failures, FAILED_AT_ONCE, message.sizes.__getitem__, FAILED_BYTES):
            await account.work(sum(message.sizes[row] + ROW_WORK for row in rows), fail, rows)
        lane_name = BULK if any(lane.name == BULK for lane in queued) else EXPRESS

        def reply() -> tuple[bytes, int]:
            """With the bytes that the caller has wasted."""
            ordered = [results[row] for row in range(len(found))]
            for row, digest in message.digests.items():
                ordered[row].sha256 = digest
            self.metrics.record(ordered, lane_name, time.perf_counter() - started)
            wasted = (row for row, r in enumerate(ordered) if r.decision == Decision.ERROR and r.reason not in OURS)
            data = pb.ScoreBatchResponse(results=ordered).SerializeToString()  # a ScoreStreamResponse is alike
            return data, sum(message.sizes[row] + RESULT_BYTES for row in wasted)

        data, wasted = await account.work(ROW_WORK * len(found), reply)
        account.waste(wasted)
        return data


def _route(message: Message, caller: Caller, catalog: Catalog) -> Routed:
    routed = Routed(message, [], defaultdict(list))
    for row, response in enumerate(message.responses):
        version = response.version if response.HasField("version") else None
        found = catalog.find(response.item, version) if caller.may_score(response.item) else FORBIDDEN
        routed.found.append(found)
        if isinstance(found, Manifest):
            response.version = found.version
            routed.rows_of[found.item.response_kind].append(row)
    return routed
