"""The scorers, as Ray Serve applications: one for drawings and one for text."""

import asyncio
import hmac
import logging
import os
import traceback
from itertools import islice
from typing import Any

import grpc
from ray import serve
from ray.serve.grpc_util import RayServegRPCContext

from suremark import wire
from suremark.errors import ResponseError, SuremarkError
from suremark.intake import failed
from suremark.results import Response, Result
from suremark.store import Store
from suremark.v1 import scoring_pb2 as pb
from suremark_services.scorers import SECRET_HEADER, SECRET_VARIABLE

# A dynamic batch closes at about this many tokens: 32 drawings, or a few thousand short texts.
BATCH_TOKENS = 2**16
TOKENS_PER_DRAWING = 2_048
INTERNAL = ResponseError("internal", "the scorer failed on this response; its log says where")

log = logging.getLogger("ray.serve")


def _tokens(chunks: list[list[Response]]) -> int:
    """An estimate. Serve refuses a single request that is larger than a batch, so a chunk counts as one at most."""
    sizes = (sum(TOKENS_PER_DRAWING if r.text is None else len(r.text) // 4 + 2 for r in chunk) for chunk in chunks)
    return sum(min(size, BATCH_TOKENS) for size in sizes)


class Replica:
    def __init__(self, kind: str, store: str, threads: int) -> None:
        import torch

        from suremark.scorer import Scorer

        torch.set_num_threads(threads)
        self._secret = os.environ[SECRET_VARIABLE].encode()
        self._scorer = Scorer(Store(store))
        self._problems = self._warm(kind)

    def problems(self) -> list[str]:
        """Why this replica cannot score, where its kind has live items and not one of them loads."""
        return self._problems

    async def ScoreBatch(
        self, request: pb.ScoreBatchRequest, grpc_context: RayServegRPCContext
    ) -> pb.ScoreBatchResponse:
        offered = dict(grpc_context.invocation_metadata()).get(SECRET_HEADER, "")
        if not hmac.compare_digest(offered.encode(), self._secret):
            grpc_context.set_code(grpc.StatusCode.UNAUTHENTICATED)
            grpc_context.set_details("Call the router; the scorers answer only to it.")
            return pb.ScoreBatchResponse()
        chunk = [wire.decode_response(response) for response in request.responses]
        results = await self._batched(chunk) if chunk else []
        return pb.ScoreBatchResponse(results=map(wire.encode_result, results))

    # No waiting: an idle replica starts at once, and a batch is whatever arrived while it was busy.
    @serve.batch(max_batch_size=BATCH_TOKENS, batch_wait_timeout_s=0, batch_size_fn=_tokens)
    async def _batched(self, chunks: list[list[Response]]) -> list[list[Result]]:
        results = iter(await asyncio.to_thread(self._score, [response for chunk in chunks for response in chunk]))
        return [list(islice(results, len(chunk))) for chunk in chunks]

    def _score(self, responses: list[Response]) -> list[Result]:
        """Never raises, since Serve would fail the whole batch and log the message, which may quote a response."""
        try:
            return self._scorer.score(responses)
        except Exception as error:
            if len(responses) > 1:
                half = len(responses) // 2
                return self._score(responses[:half]) + self._score(responses[half:])
            log.error("%s while scoring:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            return [failed(responses[0], None, INTERNAL)]

    def _warm(self, kind: str) -> list[str]:
        store, loaded, problems = self._scorer.store, 0, []
        for item in store.items():
            try:
                if store.live(item) and store.manifest(item).item.kind == kind:
                    self._scorer.load(item)
                    loaded += 1
            except SuremarkError as error:
                log.error("%s", error)
                problems.append(str(error))
        return [] if loaded else problems


def application(kind: str, store: str, threads: int, gpus: float) -> Any:
    """One replica that shares its machine: it reserves little, and sets its own number of threads."""
    deployment = serve.deployment(
        Replica,
        name=f"{kind}-scorer",
        max_ongoing_requests=64,  # Serve's default of 5 would cap the batch
        max_constructor_retry_count=1,
        ray_actor_options={"num_cpus": 0.1, "num_gpus": gpus},
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(kind, store, threads)
