"""Call the scorers through Ray Serve's gRPC proxy: notice failures, retry, and isolate what causes them."""

import asyncio
import logging
import time
from collections.abc import Sequence

import grpc

from suremark.api import wire
from suremark.errors import ResponseError
from suremark.results import Reason
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_services.logs import request_id
from suremark_services.protocol import EXPRESS, LANE_HEADER, SECRET_HEADER

# The name is looked up again when a connection ends. By default that could take 30 s, while the pods are replaced.
BALANCING = [("grpc.lb_policy_name", "round_robin"), ("grpc.dns_min_time_between_resolutions_ms", 1_000)]
CHUNK_SECONDS = 600  # a first call may have to download a backbone
PROBE_SECONDS = 5
TRIES = 2

UNAVAILABLE = ResponseError(Reason.UNAVAILABLE, "the scorer did not answer; send this response again")
CRASHED = ResponseError(Reason.CRASHED, "the scorer stopped each time that it took this response; give it to a person")

log = logging.getLogger(__name__)


class Proxy:
    """Serve's gRPC proxies. Calls go in turn to each address that the name resolves to."""

    def connect(self, address: str, secret: str) -> grpc.aio.Channel:
        """Returns the channel, for the caller to close."""
        channel = grpc.aio.insecure_channel(address, [*wire.CHANNEL_OPTIONS, *BALANCING])
        self._stub, self._secret = ScoringStub(channel), secret
        return channel

    async def call(self, name: str, lane: str, responses: Sequence[pb.Response], seconds: float) -> Sequence[pb.Result]:
        metadata = [("application", name), (SECRET_HEADER, self._secret), (LANE_HEADER, lane)]
        metadata += [("request_id", request_id.get())] if request_id.get() else []
        request = pb.ScoreBatchRequest(responses=responses)
        return (await self._stub.ScoreBatch(request, metadata=metadata, timeout=seconds)).results


class ScorerConnection:
    """The scorer for one kind of response, which is the Serve application of that name."""

    def __init__(self, proxy: Proxy, name: str, down_seconds: float) -> None:
        self.name, self.up, self.retries = name, False, 0
        self._proxy, self._down_seconds = proxy, down_seconds
        self._heard = time.monotonic()
        self._deadlines: set[asyncio.Timeout] = set()
        self._quarantine = asyncio.Lock()

    async def watch(self, every: float) -> None:
        """Keep `up` true while the scorer answers. When it goes down, the chunks that wait for it give up."""
        while True:
            await self._try(EXPRESS, [], PROBE_SECONDS)
            if self.up and time.monotonic() - self._heard > self._down_seconds:
                log.error("The %s scorer is down.", self.name)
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
            results = await self._proxy.call(self.name, lane, responses, seconds)
        except grpc.aio.AioRpcError as error:
            if responses:  # Serve's own text is dropped: it can hold a traceback
                log.warning("The %s scorer did not answer: %s", self.name, error.code().name)
            return None
        self._heard, self.up = time.monotonic(), True
        return results
