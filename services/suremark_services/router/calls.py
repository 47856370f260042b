"""Every call to the router: who is calling, what the call may hold, which status it gets, and what is logged."""

import asyncio
import logging
import re
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from suremark.api import wire
from suremark.errors import SuremarkError
from suremark_services import logs
from suremark_services.router.access import Caller, Keys
from suremark_services.router.accounts import Account, Overloaded
from suremark_services.router.lanes import Bounds
from suremark_services.router.messages import TooLarge
from suremark_services.router.metrics import Metrics

IDLE_SECONDS = 600  # that a call may wait for a message, with none of its earlier ones unanswered
LONGEST_QUESTION = 2**12  # bytes, in a request that holds no responses
CALLERS_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

Code = grpc.StatusCode
Context = grpc.aio.ServicerContext

log = logging.getLogger(__name__)


class Refusal(SuremarkError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(eq=False)
class Call:
    context: Context
    caller: Caller
    account: Account
    key: str | None  # None where it needs none
    public: bool
    responses: int = 0
    held: int = 0  # its part of what its account holds
    receiving: bool = True  # whether it may yet send a message
    idle_since: float = field(default_factory=time.monotonic)
    scope: asyncio.Timeout | None = None  # of its work, while that goes on
    ended_by: SuremarkError | None = None

    async def receive(self) -> bytes | None:
        """The next message, or None after the last."""
        if pause := self.account.pause():
            raise pause
        data = await self.context.read()
        self.receiving = data is not grpc.aio.EOF
        return data if self.receiving else None

    async def receive_one(self) -> bytes:
        if (data := await self.receive()) is None:
            raise DecodeError
        self.receiving = False
        return data

    def question(self, message: Any, data: bytes) -> Any:
        """Parse a request that holds no responses."""
        if len(data) > LONGEST_QUESTION:
            self.account.waste(len(data))
            raise TooLarge(f"This request takes at most {LONGEST_QUESTION:,} bytes.")
        return message.FromString(data)

    def hold(self, size: int) -> None:
        """Count bytes against the account, or give them back with a negative `size`."""
        self.held += size
        self.account.held += size
        self.idle_since = time.monotonic()

    def end(self, cause: SuremarkError) -> None:
        """End the call now, whatever it is doing."""
        if self.scope and not self.ended_by:
            self.ended_by = cause
            self.scope.reschedule(0)


Method = Callable[[Call], Awaitable[bytes | None]]


class Calls:
    """The calls in flight."""

    def __init__(self, keys: Keys | None, bounds: Bounds, metrics: Metrics) -> None:
        self.open: dict[Call, None] = {}  # oldest first
        self._keys, self._bounds, self._metrics = keys, bounds, metrics
        self._accounts: dict[str, Account] = {}

    def handler(self, name: str, method: Method, *, streams: bool = False, public: bool = False) -> Any:
        """Every method reads its own request, so that nothing is read from a caller who is refused.

        A `public` method needs no key, and is not logged.
        """

        async def handle(_: object, context: Context) -> bytes | None:
            return await self._serve(name, method, public, context)

        return (grpc.stream_stream_rpc_method_handler if streams else grpc.stream_unary_rpc_method_handler)(handle)

    def review(self) -> None:
        """End the calls whose key has been revoked or that have long been idle, and give the others today's items."""
        for call in self.open:
            try:
                if call.key is not None:
                    call.caller = self._owner(call.key)
            except Refusal as refusal:
                call.end(refusal.with_traceback(None))
            if call.receiving and not call.held:
                if pause := call.account.pause():
                    call.end(pause)
                elif time.monotonic() - call.idle_since > IDLE_SECONDS:
                    call.end(Refusal(Code.UNAVAILABLE, "The call was idle too long. Send the rest in a new one."))
        self._accounts = {name: account for name, account in self._accounts.items() if not account.unused}

    async def _serve(self, name: str, method: Method, public: bool, context: Context) -> bytes | None:
        """Identify the caller, turn any error into a status that says nothing private, and record the call."""
        offered, started = _header(context, wire.REQUEST_ID), time.perf_counter()
        logs.request_id.set(request_id := offered if CALLERS_ID.fullmatch(offered) else secrets.token_hex(8))
        call, caller, code = None, Caller(""), Code.CANCELLED
        try:
            await context.send_initial_metadata([(wire.REQUEST_ID, request_id)])
            caller, key = self._identify(context, public)
            call = self._admit(context, caller, key, public)
            async with asyncio.timeout(None) as call.scope:
                reply = await method(call)
            code = Code.OK
            return reply
        except grpc.aio.AbortError:  # the method has given its own status
            raise
        except Exception as error:
            if context.done() or isinstance(error, grpc.aio.BaseError):  # the caller has gone
                raise asyncio.CancelledError from None
            code, details, trailers = _status((call and call.ended_by) or error)
            traceback.clear_frames(error.__traceback__)  # they hold the message, in a cycle that is seldom collected
        finally:
            if call:
                call.scope = None
            if not public:
                self._metrics.record_call(name, code.name)
                facts = {"method": name, "code": code.name, "caller": caller.name, "responses": call and call.responses}
                log.info("Call ended", extra={"facts": facts | {"seconds": round(time.perf_counter() - started, 3)}})
        return await context.abort(code, details, trailers)

    def _identify(self, context: Context, public: bool) -> tuple[Caller, str | None]:
        if public:  # by its address, since anyone can open more connections
            return Caller(f"public {context.peer().rpartition(':')[0]}"), None
        if self._keys is None:
            return Caller(context.peer()), None
        scheme, _, key = _header(context, "authorization").partition(" ")
        key = key.strip() if scheme.lower() == "bearer" else ""
        return self._owner(key), key

    def _owner(self, key: str) -> Caller:
        if self._keys and (caller := self._keys.caller(key)):
            return caller
        raise Refusal(Code.UNAUTHENTICATED, "The API key is missing or wrong. Send `authorization: Bearer KEY`.")

    def _admit(self, context: Context, caller: Caller, key: str | None, public: bool) -> Call:
        if caller.name not in self._accounts:
            self._accounts[caller.name] = Account(self._bounds.calls_each, self._bounds.bytes_each)
        call = Call(context, caller, self._accounts[caller.name], key, public)
        call.account.open_call()
        self.open[call] = None

        def close(_: object) -> None:
            del self.open[call]
            call.hold(-call.held)
            call.account.calls -= 1

        # This task also sends the reply, so a caller who never takes one goes on paying for it.
        task = asyncio.current_task()
        assert task
        task.add_done_callback(close)
        return call


def _header(context: Context, name: str) -> str:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), "")


def _status(error: Exception) -> tuple[Code, str, tuple[tuple[str, str], ...]]:
    """With the trailing metadata."""
    match error:
        case Refusal():
            return error.code, str(error), ()
        case Overloaded():
            return Code.RESOURCE_EXHAUSTED, str(error), ((wire.PUSHBACK, str(round(1_000 * error.seconds))),)
        case TooLarge():
            return Code.RESOURCE_EXHAUSTED, str(error), ()
        case DecodeError():
            return Code.INVALID_ARGUMENT, "The request is not a valid message. Check that its strings are UTF-8.", ()
    log.error("The router failed", exc_info=error)
    return Code.INTERNAL, f"The router failed. Its log says where, under the request id {logs.request_id.get()}.", ()
