"""The Scoring service that vendors call: stamp versions, split by kind, forward, and restore the order."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator

import grpc

from suremark import wire
from suremark.batching import batches
from suremark.errors import ResponseError, SuremarkError
from suremark.intake import failed
from suremark.limits import MAX_BATCH_BYTES, MAX_BATCH_RESPONSES
from suremark.manifest import Manifest
from suremark.v1 import scoring_pb2 as pb
from suremark_services.catalog import Catalog
from suremark_services.metrics import Metrics
from suremark_services.scorers import KINDS, Scorers

# The most responses and bytes in a chunk: enough to fill the scorer's passes, few enough for callers to take turns.
CHUNK = {"drawing": (16, 32 * 2**20), "text": (512, 2**17)}
CHUNKS_IN_FLIGHT = 3  # for each call and kind
MESSAGES_AHEAD = 2  # of a stream; past this it is not read, so its sender waits
UNAVAILABLE = ResponseError("unavailable", "the scorer did not answer; send this response again")

Context = grpc.aio.ServicerContext


class TooLarge(SuremarkError):
    """A message is past the limits."""


class Call:
    """One caller's work: its versions, and its share of the scorers."""

    def __init__(self, catalog: Catalog, scorers: Scorers, metrics: Metrics) -> None:
        self._catalog, self._scorers, self._metrics = catalog, scorers, metrics
        self._turns = {kind: asyncio.Semaphore(CHUNKS_IN_FLIGHT) for kind in KINDS}

    async def score(self, request: pb.ScoreBatchRequest | pb.ScoreStreamRequest) -> list[pb.Result]:
        started, responses = time.perf_counter(), request.responses
        sizes = [response.ByteSize() for response in responses]
        if len(sizes) > MAX_BATCH_RESPONSES or sum(sizes) > MAX_BATCH_BYTES:
            raise TooLarge(
                f"A message takes at most {MAX_BATCH_RESPONSES:,} responses and {MAX_BATCH_BYTES // 2**20} MB. "
                "Send more as several messages of one ScoreStream."
            )
        results: dict[int, pb.Result] = {}
        manifests: dict[int, Manifest] = {}
        rows_of = defaultdict(list)
        for row, response in enumerate(responses):
            found = self._catalog.find(response.item, response.version if response.HasField("version") else None)
            if isinstance(found, SuremarkError):
                results[row] = _failed(response, None, found)
            else:
                response.version, manifests[row] = found.version, found
                rows_of[found.item.kind].append(row)

        async def forward(kind: str, rows: list[int]) -> None:
            async with self._turns[kind]:
                answers = await self._scorers.score(kind, [responses[row] for row in rows])
            answers = answers or [_failed(responses[row], manifests[row], UNAVAILABLE) for row in rows]
            for row, answer in zip(rows, answers, strict=True):
                if not answer.version:  # the scorer failed without the item's manifest, and so its alert phrases
                    answer = _failed(responses[row], manifests[row], ResponseError(answer.reason, answer.detail))
                results[row] = answer

        chunks = []
        for kind, rows in rows_of.items():
            if kind == "text":  # texts of like length fill a pass best
                rows.sort(key=sizes.__getitem__)
            most, most_bytes = CHUNK[kind]
            chunks += [forward(kind, chunk) for chunk in batches(rows, most, sizes.__getitem__, most_bytes)]
        await asyncio.gather(*chunks)

        ordered = [results[row] for row in range(len(responses))]
        self._metrics.record(ordered, time.perf_counter() - started)
        return ordered


class Router:
    def __init__(self, catalog: Catalog, scorers: Scorers, metrics: Metrics) -> None:
        self.catalog = catalog
        self._scorers, self._metrics = scorers, metrics

    async def ScoreBatch(self, request: pb.ScoreBatchRequest, context: Context) -> pb.ScoreBatchResponse:
        try:
            return pb.ScoreBatchResponse(results=await Call(self.catalog, self._scorers, self._metrics).score(request))
        except TooLarge as error:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))

    async def ScoreStream(
        self, requests: AsyncIterator[pb.ScoreStreamRequest], context: Context
    ) -> AsyncIterator[pb.ScoreStreamResponse]:
        call = Call(self.catalog, self._scorers, self._metrics)
        room = asyncio.Semaphore(MESSAGES_AHEAD)
        queue: asyncio.Queue[asyncio.Task[list[pb.Result]] | None] = asyncio.Queue()

        async def read() -> None:
            try:
                async for request in requests:
                    await room.acquire()
                    queue.put_nowait(asyncio.create_task(call.score(request)))
            finally:
                queue.put_nowait(None)

        reader = asyncio.create_task(read())
        try:
            while task := await queue.get():
                yield pb.ScoreStreamResponse(results=await task)
                room.release()
            await reader
        except TooLarge as error:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
        finally:
            reader.cancel()
            while not queue.empty():
                if unwanted := queue.get_nowait():
                    unwanted.cancel()

    async def ListItems(self, request: pb.ListItemsRequest, context: Context) -> pb.ListItemsResponse:
        manifests = list(self.catalog.live.values())
        if request.HasField("item"):
            found = self.catalog.find(request.item, request.version if request.HasField("version") else None)
            if isinstance(found, SuremarkError):
                await context.abort(grpc.StatusCode.NOT_FOUND, str(found))
            manifests = [found]
        return pb.ListItemsResponse(items=[wire.encode_item(manifest.info()) for manifest in manifests])


def _failed(response: pb.Response, manifest: Manifest | None, error: SuremarkError) -> pb.Result:
    return wire.encode_result(failed(wire.decode_response(response), manifest, error))
