"""Call the scorers through Ray Serve's gRPC proxy: notice failures, retry, and isolate what causes them."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

import grpc

from suremark.api import wire
from suremark.errors import ResponseError
from suremark.results import Reason
from suremark.store import Manifest
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_services.logs import request_id
from suremark_services.protocol import EXPRESS, LANE_HEADER, SECRET_HEADER, SECRET_VARIABLE, STAMPS_HEADER, versions_in

# The name is looked up again when a connection ends. By default that could take 30 s, while the pods are replaced.
BALANCING = [("grpc.lb_policy_name", "round_robin"), ("grpc.dns_min_time_between_resolutions_ms", 1_000)]
CHUNK_SECONDS = 600  # a first call may have to download a backbone
PROBE_SECONDS = 5
HEARTBEAT_SECONDS = 0.25
TRIES = 2

UNAVAILABLE = ResponseError(Reason.UNAVAILABLE, "the scorer did not answer; send this response again")
CRASHED = ResponseError(Reason.CRASHED, "the scorer stopped each time that it took this response; give it to a person")
SILENCES = {
    grpc.StatusCode.UNAUTHENTICATED: f"it refuses the router's secret. Give both the same {SECRET_VARIABLE}.",
    grpc.StatusCode.UNAVAILABLE: "Serve's proxy cannot be reached. Check its address, and the Ray cluster.",
    grpc.StatusCode.NOT_FOUND: "Serve has no application of that name yet. Check `serve status`.",
    grpc.StatusCode.DEADLINE_EXCEEDED: "no replica is ready. Check `serve status` and the replicas' logs.",
}

Chunk = Sequence[tuple[pb.Response, Manifest]]  # each response, with the version that is to score it

log = logging.getLogger(__name__)


class Proxy:
    """Serve's gRPC proxies. Calls go in turn to each address that the name resolves to."""

    def connect(self, address: str, secret: str) -> grpc.aio.Channel:
        """Returns the channel, for the caller to close."""
        channel = grpc.aio.insecure_channel(address, [*wire.CHANNEL_OPTIONS, *BALANCING])
        self._stub, self._secret = ScoringStub(channel), secret
        self._heartbeat: grpc.aio.UnaryUnaryMultiCallable = channel.unary_unary("/ray.serve.RayServeAPIService/Healthz")
        return channel

    async def keep_talking(self) -> None:
        """A proxy drops a connection that pings it thrice while it has nothing to say, as when a replica is starting.

        It answers this call by itself, so only a connection that has really gone silent is ever pinged.
        """
        while True:
            with suppress(grpc.aio.AioRpcError):
                await self._heartbeat(b"", timeout=1)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def call(self, name: str, lane: str, chunk: Chunk, seconds: float) -> Sequence[pb.Result]:
        responses, manifests = [response for response, _ in chunk], {(m.item.id, m.version): m for _, m in chunk}
        stamps = " ".join(manifests[version].stamp for version in versions_in(responses))
        metadata = [("application", name), (SECRET_HEADER, self._secret), (LANE_HEADER, lane), (STAMPS_HEADER, stamps)]
        metadata += [("request_id", request_id.get())] if request_id.get() else []
        request = pb.ScoreBatchRequest(responses=responses)
        return (await self._stub.ScoreBatch(request, metadata=metadata, timeout=seconds)).results


class ScorerConnection:
    """The scorer for one kind of response, which is the Serve application of that name."""

    def __init__(self, proxy: Proxy, name: str, down_seconds: float) -> None:
        self.name, self.up, self.retries = name, False, 0
        self._proxy, self._down_seconds = proxy, down_seconds
        self._heard = time.monotonic()
        self._silence = ""  # why it last gave no answer
        self._deadlines: set[asyncio.Timeout] = set()
        self._quarantine = asyncio.Lock()

    async def watch(self, every: float) -> None:
        """Keep `up` true while the scorer answers. When it goes down, the chunks that wait for it give up."""
        logged = None
        while True:
            await self._try(EXPRESS, [], PROBE_SECONDS)
            if self.up and time.monotonic() - self._heard > self._down_seconds:
                self.up = False
                for deadline in self._deadlines:
                    deadline.reschedule(0)
            if not self.up and logged != self._silence:
                log.error("The %s scorer is down: %s", self.name, self._silence)
            elif self.up and logged:
                log.warning("The %s scorer is up.", self.name)
            logged = None if self.up else self._silence
            await asyncio.sleep(every)

    async def load(self, manifest: Manifest, asks: int) -> str | None:
        """Have replicas load a version, and say why if one cannot. A response with nothing in it does that."""
        nothing = pb.Response(item=manifest.item.id, version=manifest.version)
        for _ in range(asks):
            results = await self._try(EXPRESS, [(nothing, manifest)], CHUNK_SECONDS) if self.up else None
            if not results:
                return f"the {self.name} scorer does not answer."
            if results[0].reason != Reason.NO_CONTENT:
                return results[0].detail
        return None

    async def score(self, lane: str, chunk: Chunk) -> Sequence[pb.Result | ResponseError]:
        """Scoring is idempotent, so a chunk whose replica died is sent again.

        If that fails too, the chunk may hold the cause. It is then sent a response at a time, with no other such chunk
        in flight, so that the cause fails alone.
        """
        if self.up:
            try:
                async with asyncio.timeout(None) as deadline:
                    self._deadlines.add(deadline)
                    if results := await self._retried(lane, chunk):
                        return results
                    async with self._quarantine:
                        alone = [await self._retried(lane, [one]) for one in chunk]
                    return [results[0] if results else CRASHED for results in alone]
            except TimeoutError:
                pass
            finally:
                self._deadlines.discard(deadline)
        return [UNAVAILABLE] * len(chunk)

    async def _retried(self, lane: str, chunk: Chunk) -> Sequence[pb.Result] | None:
        for _ in range(TRIES):
            if (results := await self._try(lane, chunk, CHUNK_SECONDS)) is not None:
                return results
            self.retries += 1
            while await self._try(EXPRESS, [], PROBE_SECONDS) is None:  # until there is a replica again
                await asyncio.sleep(0.2)
        return None

    async def _try(self, lane: str, chunk: Chunk, seconds: float) -> Sequence[pb.Result] | None:
        try:
            results = await self._proxy.call(self.name, lane, chunk, seconds)
        except grpc.aio.AioRpcError as error:
            # Serve's own text is dropped: it can hold a traceback.
            self._silence = SILENCES.get(error.code(), f"it answers {error.code().name}.")
            if chunk:
                log.warning("The %s scorer did not answer: %s", self.name, error.code().name)
            return None
        self._heard, self.up = time.monotonic(), True
        return results
