"""The scorers, as Ray Serve applications: one for each kind of response."""

import asyncio
import hmac
import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
from ray import serve
from ray.serve.grpc_util import RayServegRPCContext

from suremark.api import wire
from suremark.errors import ResponseError, SuremarkError
from suremark.kinds import KINDS
from suremark.results import Reason, Response, Result
from suremark.scoring.intake import Intake
from suremark.store import Store
from suremark.threads import give_way, take_short_turns
from suremark.v1 import scoring_pb2 as pb
from suremark_services import readiness
from suremark_services.logs import where
from suremark_services.protocol import (
    BULK,
    EXPRESS,
    LANE_HEADER,
    SECRET_HEADER,
    SECRET_VARIABLE,
    STAMPS_HEADER,
    versions_in,
)

if TYPE_CHECKING:
    from suremark.scoring.loading import Version
    from suremark.scoring.scorer import Find, Prepared

# A dynamic batch closes at about this many tokens: 64 drawings, or a few thousand short texts.
BATCH_TOKENS = 2**17
RETRY_SECONDS = 5

log = logging.getLogger("ray.serve")
T = TypeVar("T")


def _tokens(chunks: "list[Prepared]") -> int:
    """The size of a batch. Serve refuses one request that is larger than a batch, so none counts for more than that."""
    from suremark.scoring.scorer import tokens

    return sum(min(max(tokens(chunk), 1), BATCH_TOKENS) for chunk in chunks)


# No waiting: an idle replica starts at once, and a batch is whatever arrived while it was busy.
_batched = serve.batch(max_batch_size=BATCH_TOKENS, batch_wait_timeout_s=0, batch_size_fn=_tokens)


def _new_thread(lane: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, initializer=give_way if lane == BULK else None)


async def _in_own_thread(work: Callable[..., T], *arguments: Any, lane: str = EXPRESS) -> T:
    """Run `work` in a thread that ends with it. See Replica for why threads are not kept."""
    thread = _new_thread(lane)
    result = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(result)


class Replica:
    """Decodes each chunk as it arrives, while the model works on earlier ones. The lanes run at once, express first.

    Only one thread that has used torch stays alive. Each keeps OpenMP workers of its own, and with more of those than
    cores, OpenMP sleeps between operations, which slows a small model by a quarter.
    """

    def __init__(self, kind: str, store: str, threads: int | None, waits: bool) -> None:
        """Serve gives up for good on a constructor that fails a few times, so this one waits until it can score."""
        import torch

        from suremark.scoring.scorer import Scorer

        take_short_turns()
        if threads:
            torch.set_num_threads(threads)
        self._secret = os.environ.get(SECRET_VARIABLE, "").encode()
        if not self._secret:
            raise SuremarkError(f"The scorers need the secret that the router sends. Set {SECRET_VARIABLE}.")
        self._thread, self._lane, self._in_use = _new_thread(EXPRESS), EXPRESS, asyncio.Lock()
        self._scorer = Scorer(Store(store))
        self._logged: set[str] = set()
        new = serve.status().applications[serve.get_replica_context().app_name].status == "DEPLOYING"
        while True:
            found = self._thread.submit(readiness.load_live, self._scorer, KINDS[kind]).result()
            self._log_once(*found.errors)
            self._problems = [] if found.can_serve(whole=new and waits) else list(map(str, found.errors))
            if not self._problems or (new and not waits):
                break
            time.sleep(RETRY_SECONDS)

    def problems(self) -> list[str]:
        """Why this replica cannot score, if it was told not to wait until it can."""
        return self._problems

    async def check_health(self) -> None:
        """Serve replaces a replica whose check fails or hangs."""
        await _in_own_thread(readiness.check_device, self._scorer.runtime)

    async def ScoreBatch(
        self, request: pb.ScoreBatchRequest, grpc_context: RayServegRPCContext
    ) -> pb.ScoreBatchResponse:
        headers = dict(grpc_context.invocation_metadata())
        if not hmac.compare_digest(headers.get(SECRET_HEADER, "").encode(), self._secret):
            grpc_context.set_code(grpc.StatusCode.UNAUTHENTICATED)
            grpc_context.set_details("Call the router; the scorers answer only to it.")
            return pb.ScoreBatchResponse()
        chunk = [wire.decode_response(response) for response in request.responses]
        if not chunk:  # the router's probe
            return pb.ScoreBatchResponse()
        find = self._finder(
            dict(zip(versions_in(request.responses), headers.get(STAMPS_HEADER, "").split(), strict=False))
        )
        try:
            prepared = await _in_own_thread(self._scorer.prepare, chunk, find)
            results = await (self._express if headers.get(LANE_HEADER) == EXPRESS else self._bulk)(prepared)
        except Exception:  # Serve would log the message and send it on, and it may quote a response
            results = None
        if not results:
            await self.check_health()  # where the fault is this replica's, the router sends the chunk to another
            results = await _in_own_thread(self._bisect, chunk, find)
        return pb.ScoreBatchResponse(results=map(wire.encode_result, results))

    @_batched
    async def _express(self, chunks: "list[Prepared]") -> list[list[Result] | None]:
        return await self._finish(chunks, EXPRESS)

    @_batched
    async def _bulk(self, chunks: "list[Prepared]") -> list[list[Result] | None]:
        return await self._finish(chunks, BULK)

    async def _finish(self, chunks: "list[Prepared]", lane: str) -> list[list[Result] | None]:
        try:
            if self._in_use.locked():
                return [*await _in_own_thread(self._scorer.finish, chunks, lane=lane)]
            async with self._in_use:
                if lane != self._lane:  # a thread that has given way cannot take its place back
                    self._thread.shutdown(wait=False)
                    self._thread, self._lane = _new_thread(lane), lane
                return [*await asyncio.wrap_future(self._thread.submit(self._scorer.finish, chunks))]
        except Exception:
            return [None] * len(chunks)

    def _bisect(self, responses: list[Response], find: "Find") -> list[Result]:
        """Score a chunk that raised an error, so that only the responses that cause it fail."""
        try:
            return self._scorer.finish([self._scorer.prepare(responses, find)])[0]
        except Exception as error:
            if len(responses) > 1:
                half = len(responses) // 2
                return self._bisect(responses[:half], find) + self._bisect(responses[half:], find)
            log.error("Scoring failed: %s", where(error))
            return [Intake.of(responses[0], None).failed(ResponseError(Reason.INTERNAL, "the scorer failed"))]

    def _finder(self, stamps: Mapping[tuple[str, int | None], str]) -> "Find":
        """Finds the very versions that the router named, and logs why one does not load: callers are not told."""
        from suremark.scoring.scorer import Unloadable

        @cache
        def find(item: str, version: int | None) -> "Version | Unloadable":
            found = self._scorer.find(item, version, stamps.get((item, version)))
            if isinstance(found, Unloadable):
                self._log_once(found.error)
            return found

        return find

    def _log_once(self, *errors: SuremarkError) -> None:
        for message in {str(error) for error in errors} - self._logged:
            log.error("%s", message)
            self._logged.add(message)


def application(args: Mapping[str, Any]) -> Any:
    """What a Serve config imports. `args` has `kind`, `store` and optionally `threads`, `gpus` and `waits`.

    By default there is one replica, which shares its machine and so reserves little.
    """
    deployment = serve.deployment(
        Replica,
        name="scorer",
        max_ongoing_requests=64,  # Serve's default of 5 would cap the batch
        ray_actor_options={"num_cpus": 0.1, "num_gpus": args.get("gpus", 0)},
        health_check_period_s=2,  # a dead replica is replaced only once a check has missed it
        logging_config={"enable_access_log": False, "encoding": "JSON"},
    )
    return deployment.bind(args["kind"], args["store"], args.get("threads"), args.get("waits", True))
