"""The Scoring service that vendors call: who is calling, which status they get, and what is logged."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from suremark.api import wire
from suremark.errors import SuremarkError
from suremark.v1 import scoring_pb2 as pb
from suremark_services import logs
from suremark_services.router.access import Caller, Keys
from suremark_services.router.catalog import Catalog
from suremark_services.router.dispatch import FORBIDDEN, Dispatcher, Overloaded, TooLarge

SERVICE = "suremark.v1.Scoring"
MESSAGES_AHEAD = 2  # of a stream; past this it is not read, so its sender waits
PAUSE_MILLISECONDS = 1_000  # that a refused caller is asked to take
STREAM_DRAIN_SECONDS = 20  # a stream may have no end, so when the router stops it is ended between two messages
CALLERS_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

Code = grpc.StatusCode
Context = grpc.aio.ServicerContext
Scoring = asyncio.Task[list[pb.Result]]

log = logging.getLogger(__name__)


class Refusal(SuremarkError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(eq=False)
class Call:
    context: Context
    catalog: Catalog  # as it stood when the call began, which pins its versions
    caller: Caller = field(default_factory=lambda: Caller(""))
    responses: int = 0
    reader: asyncio.Task[None] | None = None  # of a stream


class Router:
    def __init__(self, catalog: Catalog, dispatcher: Dispatcher, keys: Keys | None) -> None:
        self.catalog = catalog
        self._dispatcher, self._keys = dispatcher, keys
        self._calls: set[Call] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        """Every method reads its own request, so that nothing is read from a caller whose key is refused."""
        methods: dict[str, Any] = {
            "ScoreBatch": grpc.stream_unary_rpc_method_handler(self._score_batch),
            "ScoreStream": grpc.stream_stream_rpc_method_handler(self._score_stream),
            "ListItems": grpc.stream_unary_rpc_method_handler(self._list_items),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def drain(self) -> None:
        """Return once no call is in flight."""
        end_streams_at = time.monotonic() + STREAM_DRAIN_SECONDS
        while self._calls:
            for call in self._calls if time.monotonic() > end_streams_at else ():
                if call.reader:
                    call.reader.cancel()
            await asyncio.sleep(0.1)

    async def _score_batch(self, _: object, context: Context) -> bytes:
        async with self._call("ScoreBatch", context) as call:
            request = await _only_request(context, pb.ScoreBatchRequest)
            return pb.ScoreBatchResponse(results=await self._submit(call, request.responses)).SerializeToString()

    async def _score_stream(self, requests: AsyncIterator[bytes], context: Context) -> None:
        async with self._call("ScoreStream", context) as call:
            queue: asyncio.Queue[Scoring | None] = asyncio.Queue()
            room = asyncio.Semaphore(MESSAGES_AHEAD)

            async def read() -> None:
                await room.acquire()
                async for data in requests:
                    responses = pb.ScoreStreamRequest.FromString(data).responses
                    call.caller = self._identify(context)  # its key may have been revoked since
                    try:
                        queue.put_nowait(self._submit(call, responses))
                    except Overloaded:  # perhaps only by its own earlier message
                        await queue.join()
                        queue.put_nowait(self._submit(call, responses))
                    await room.acquire()

            reader = call.reader = asyncio.create_task(read())
            reader.add_done_callback(lambda _: queue.put_nowait(None))
            scoring = None
            try:
                while scoring := await queue.get():
                    await asyncio.wait([scoring])  # `await scoring` would cancel it ahead of the queued ones
                    await context.write(pb.ScoreStreamResponse(results=scoring.result()).SerializeToString())
                    queue.task_done()
                    room.release()
                if reader.cancelled():
                    raise Refusal(Code.UNAVAILABLE, "The router is stopping. Send the rest in a new call.")
                await reader
            finally:
                reader.cancel()
                for unwanted in filter(None, [scoring, *(queue.get_nowait() for _ in range(queue.qsize()))]):
                    unwanted.cancel()

    async def _list_items(self, _: object, context: Context) -> bytes:
        async with self._call("ListItems", context) as call:
            request = await _only_request(context, pb.ListItemsRequest)
            manifests = [manifest for item, manifest in call.catalog.live.items() if call.caller.may_score(item)]
            if request.HasField("item"):
                if not call.caller.may_score(request.item):
                    raise Refusal(Code.PERMISSION_DENIED, f"{FORBIDDEN.detail.capitalize()}.")
                found = call.catalog.find(request.item, request.version if request.HasField("version") else None)
                if isinstance(found, SuremarkError):
                    raise Refusal(Code.NOT_FOUND, str(found))
                manifests = [found]
            return pb.ListItemsResponse(items=[wire.encode_item(m.info()) for m in manifests]).SerializeToString()

    def _submit(self, call: Call, responses: Sequence[pb.Response]) -> Scoring:
        scoring = self._dispatcher.submit(responses, call.caller, call.catalog)
        call.responses += len(responses)
        return scoring

    def _identify(self, context: Context) -> Caller:
        if self._keys is None:
            return Caller(context.peer())
        scheme, _, key = _header(context, "authorization").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._keys.caller(key.strip())):
            return caller
        raise Refusal(Code.UNAUTHENTICATED, "The API key is missing or wrong. Send `authorization: Bearer KEY`.")

    @asynccontextmanager
    async def _call(self, method: str, context: Context) -> AsyncIterator[Call]:
        """Identify the caller, turn any error into a status that says nothing private, and record the call."""
        offered, started = _header(context, wire.REQUEST_ID), time.perf_counter()
        logs.request_id.set(name := offered if CALLERS_ID.fullmatch(offered) else secrets.token_hex(8))
        call, code = Call(context, self.catalog), Code.CANCELLED
        self._calls.add(call)
        try:
            await context.send_initial_metadata([(wire.REQUEST_ID, name)])
            call.caller = self._identify(context)
            yield call
            code = Code.OK
        except Exception as error:
            if context.done() or isinstance(error, grpc.aio.BaseError):  # the caller has gone
                raise asyncio.CancelledError from None
            code, details = _status(error)
            pause = [(wire.PUSHBACK, str(PAUSE_MILLISECONDS))] if isinstance(error, Overloaded) else []
            await context.abort(code, details, tuple(pause))
        finally:
            self._calls.discard(call)
            self._dispatcher.metrics.record_call(method, code.name)
            facts = {"method": method, "code": code.name, "caller": call.caller.name, "responses": call.responses}
            log.info("Call ended", extra={"facts": facts | {"seconds": round(time.perf_counter() - started, 3)}})


async def _only_request(context: Context, message: Any) -> Any:
    data = await context.read()
    if data is grpc.aio.EOF:
        raise DecodeError
    return message.FromString(data)


def _header(context: Context, name: str) -> str:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), "")


def _status(error: Exception) -> tuple[Code, str]:
    match error:
        case Refusal():
            return error.code, str(error)
        case TooLarge() | Overloaded():
            return Code.RESOURCE_EXHAUSTED, str(error)
        case DecodeError():
            return Code.INVALID_ARGUMENT, "The request is not a valid message. Check that its strings are UTF-8."
    log.error("The router failed", exc_info=error)
    return Code.INTERNAL, f"The router failed. Its log says where, under the request id {logs.request_id.get()}."
