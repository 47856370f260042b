"""The router's line to the scorers, through Ray Serve's gRPC proxy: it notices failures, retries, and isolates."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from itertools import count

import grpc

from suremark import wire
from suremark.errors import ResponseError
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_services.lanes import EXPRESS
from suremark_services.logs import request_id

SECRET_HEADER = "suremark-secret"
SECRET_VARIABLE = "SUREMARK_SCORER_SECRET"
LANE_HEADER = "suremark-lane"
CHANNELS = 4  # a connection sticks to one pod, so there are several, each renewed in turn
RENEW_SECONDS = 60
CHUNK_SECONDS = 600  # a first call may have to download a backbone
PROBE_SECONDS = 5
TRIES = 2

UNAVAILABLE = ResponseError("unavailable", "the scorer did not answer; send this response again")
CRASHED = ResponseError("crashed", "the scorer stopped each time that it took this response; give it to a person")

log = logging.getLogger(__name__)


class Proxy:
    """Serve's gRPC proxy."""

    def __init__(self) -> None:
        self._calls = count()

    def connect(self, address: str, secret: str) -> None:
        self._address, self._secret = address, secret
        self._channels = deque(self._open() for _ in range(CHANNELS))

    async def call(self, kind: str, lane: str, responses: Sequence[pb.Response], seconds: float) -> Sequence[pb.Result]:
        _, stub = self._channels[next(self._calls) % CHANNELS]
        metadata = [("application", kind), (SECRET_HEADER, self._secret), (LANE_HEADER, lane)]
        metadata += [("request_id", request_id.get())] if request_id.get() else []
        reply = await stub.ScoreBatch(pb.ScoreBatchRequest(responses=responses), metadata=metadata, timeout=seconds)
        return reply.results

    async def renew(self) -> None:
        """Runs until it is cancelled, and then closes every channel."""
        retired: deque[grpc.aio.Channel] = deque()
        try:
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                self._channels.append(self._open())
                retired.append(self._channels.popleft()[0])
                if (len(retired) - 1) * RENEW_SECONDS > CHUNK_SECONDS:  # so no call is left on it
                    await retired.popleft().close()
        finally:
            for channel in (*retired, *(channel for channel, _ in self._channels)):
                await channel.close()

    def _open(self) -> tuple[grpc.aio.Channel, ScoringStub]:
        options = [*wire.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        channel = grpc.aio.insecure_channel(self._address, options)
        return channel, ScoringStub(channel)


class ScorerLine:
    """The scorer for one kind of response, which is the Serve application of that name."""

    def __init__(self, proxy: Proxy, kind: str, down_seconds: float) -> None:
        self.kind, self.up, self.retries = kind, False, 0
        self._proxy, self._down_seconds = proxy, down_seconds
        self._heard = time.monotonic()
        self._deadlines: set[asyncio.Timeout] = set()
        self._quarantine = asyncio.Lock()

    async def watch(self, every: float) -> None:
        """Keep `up` true while the scorer answers. When it goes down, the chunks that wait for it give up."""
        while True:
            await self._try(EXPRESS, [], PROBE_SECONDS)
            if self.up and time.monotonic() - self._heard > self._down_seconds:
                log.error("The %s scorer is down.", self.kind)
                self.up = False
                for deadline in self._deadlines:
                    deadline.reschedule(0)
            await asyncio.sleep(every)

    async def score(self, lane: str, responses: Sequence[pb.Response]) -> Sequence[pb.Result | ResponseError]:
        """Scoring is idempotent, so a chunk whose replica died is sent again.

        If that fails too, the chunk may hold the cause. It is then sent a response at a time, with no other such chunk
        in flight, so that the cause fails alone.
        """
        if self.up:
            try:
                async with asyncio.timeout(None) as deadline:
                    self._deadlines.add(deadline)
                    if results := await self._retried(lane, responses):
                        return results
                    async with self._quarantine:
                        alone = [await self._retried(lane, [response]) for response in responses]
                    return [results[0] if results else CRASHED for results in alone]
            except TimeoutError:
                pass
            finally:
                self._deadlines.discard(deadline)
        return [UNAVAILABLE] * len(responses)

    async def _retried(self, lane: str, responses: Sequence[pb.Response]) -> Sequence[pb.Result] | None:
        for _ in range(TRIES):
            if (results := await self._try(lane, responses, CHUNK_SECONDS)) is not None:
                return results
            self.retries += 1
            while await self._try(EXPRESS, [], PROBE_SECONDS) is None:  # until there is a replica again
                await asyncio.sleep(0.2)
        return None

    async def _try(self, lane: str, responses: Sequence[pb.Response], seconds: float) -> Sequence[pb.Result] | None:
        try:
            results = await self._proxy.call(self.kind, lane, responses, seconds)
        except grpc.aio.AioRpcError as error:
            if responses:  # Serve's own text is dropped: it can hold a traceback
                log.warning("The %s scorer did not answer: %s", self.kind, error.code().name)
            return None
        self._heard, self.up = time.monotonic(), True
        return results
