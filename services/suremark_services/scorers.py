"""The router's line to the scorers, through Ray Serve's gRPC proxy."""

import logging
from collections.abc import Sequence

import grpc

from suremark import wire
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub

KINDS = ("drawing", "text")  # each is a Serve application of that name
SECRET_HEADER = "suremark-secret"
SECRET_VARIABLE = "SUREMARK_SCORER_SECRET"
CHUNK_SECONDS = 600  # a first call may have to download a backbone
PROBE_SECONDS = 10

log = logging.getLogger(__name__)


class Scorers:
    def __init__(self, address: str, secret: str) -> None:
        self._channel = grpc.aio.insecure_channel(address, wire.CHANNEL_OPTIONS)
        self._stub = ScoringStub(self._channel)
        self._metadata = {kind: (("application", kind), (SECRET_HEADER, secret)) for kind in KINDS}

    async def score(self, kind: str, responses: Sequence[pb.Response]) -> Sequence[pb.Result] | None:
        """None if the scorer did not answer. Serve's error text is dropped: it can hold a traceback."""
        request = pb.ScoreBatchRequest(responses=responses)
        try:
            reply = await self._stub.ScoreBatch(request, metadata=self._metadata[kind], timeout=CHUNK_SECONDS)
        except grpc.aio.AioRpcError as error:
            log.warning("The %s scorer did not answer: %s", kind, error.code().name)
            return None
        return reply.results

    async def answers(self, kind: str) -> bool:
        try:
            await self._stub.ScoreBatch(pb.ScoreBatchRequest(), metadata=self._metadata[kind], timeout=PROBE_SECONDS)
        except grpc.aio.AioRpcError:
            return False
        return True

    async def close(self) -> None:
        await self._channel.close()
