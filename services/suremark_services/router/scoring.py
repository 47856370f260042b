"""The Scoring service that vendors call."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import grpc

from suremark.api import wire
from suremark.errors import SuremarkError
from suremark.v1 import scoring_pb2 as pb
from suremark_services.router.accounts import Overloaded
from suremark_services.router.calls import Call, Calls, Code, Refusal
from suremark_services.router.catalog import Catalog
from suremark_services.router.dispatch import FORBIDDEN, Dispatcher
from suremark_services.router.messages import Message, read_message

SERVICE = "suremark.v1.Scoring"
MESSAGES_AHEAD = 2  # of a stream; past this it is not read, so its sender waits
STREAM_DRAIN_SECONDS = 20  # a stream may have no end, so when the router stops it is ended between two messages

Scoring = tuple[asyncio.Task[bytes], int]  # a message's reply, and the bytes that its call holds until that is taken


class Router:
    def __init__(self, catalog: Callable[[], Catalog], dispatcher: Dispatcher, calls: Calls) -> None:
        self._catalog, self._dispatcher, self._calls = catalog, dispatcher, calls
        self._readers: set[asyncio.Task[None]] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        methods = {
            "ScoreBatch": self._calls.handler("ScoreBatch", self._score_batch),
            "ScoreStream": self._calls.handler("ScoreStream", self._score_stream, streams=True),
            "ListItems": self._calls.handler("ListItems", self._list_items),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def drain(self) -> None:
        """Return once no vendor's call is in flight."""
        end_streams_at = time.monotonic() + STREAM_DRAIN_SECONDS
        while any(not call.public for call in self._calls.open):
            for reader in self._readers if time.monotonic() > end_streams_at else ():
                reader.cancel()
            await asyncio.sleep(0.1)

    async def _score_batch(self, call: Call) -> bytes:
        catalog = self._catalog()
        reply, _ = await self._submit(call, await call.receive_one(), catalog)
        return await reply

    async def _score_stream(self, call: Call) -> None:
        queue: asyncio.Queue[Scoring | None] = asyncio.Queue()
        room = asyncio.Semaphore(MESSAGES_AHEAD)

        async def read() -> None:
            catalog = self._catalog()
            while await room.acquire() and (data := await call.receive()) is not None:
                catalog = self._catalog().pinned_to(catalog)
                queue.put_nowait(await self._submit(call, data, catalog, queue.join))
                del data

        self._readers.add(reader := asyncio.create_task(read()))
        reader.add_done_callback(lambda _: queue.put_nowait(None))
        scoring = None
        try:
            while scoring := await queue.get():
                reply, size = scoring
                await asyncio.wait([reply])  # `await reply` would cancel it ahead of the queued ones
                await call.context.write(reply.result())
                call.hold(-size)
                del reply
                scoring = None
                queue.task_done()
                room.release()
            if reader.cancelled():
                raise Refusal(Code.UNAVAILABLE, "The router is stopping. Send the rest in a new call.")
            await reader
        finally:
            self._readers.remove(reader)
            reader.cancel()
            for unwanted, _ in filter(None, [scoring, *(queue.get_nowait() for _ in range(queue.qsize()))]):
                unwanted.cancel()

    async def _list_items(self, call: Call) -> bytes:
        request, catalog = call.question(pb.ListItemsRequest, await call.receive_one()), self._catalog()
        manifests = [manifest for item, manifest in catalog.live.items() if call.caller.may_score(item)]
        if request.HasField("item"):
            if not call.caller.may_score(request.item):
                raise Refusal(Code.PERMISSION_DENIED, f"{FORBIDDEN.detail.capitalize()}.")
            found = catalog.find(request.item, request.version if request.HasField("version") else None)
            if isinstance(found, SuremarkError):
                raise Refusal(Code.NOT_FOUND, str(found))
            manifests = [found]
        return pb.ListItemsResponse(items=[wire.encode_item(m.info()) for m in manifests]).SerializeToString()

    async def _submit(
        self, call: Call, data: bytes, catalog: Catalog, earlier: Callable[[], Awaitable[None]] | None = None
    ) -> Scoring:
        """Queue a message, or refuse it. In a stream, a full lane may hold only the call's own `earlier` messages."""
        size, message = len(data), Message()
        call.hold(size)
        try:
            call.account.check_room(call.held)
            message = await call.account.work(size, read_message, data)
            call.hold(more := max(0, message.size - size))
            size += more
            call.account.check_room(call.held)
            submit = partial(self._dispatcher.submit, message, call.caller, call.account, catalog)
            try:
                reply = await submit()
            except Overloaded:
                if earlier is None:
                    raise
                await earlier()
                reply = await submit()
        except BaseException:
            call.account.waste(size)
            message.responses.clear()  # the error's frames can hold it for long
            raise
        call.responses += len(message.sizes)
        return reply, size
