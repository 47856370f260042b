"""The gRPC client. It loads no torch."""

import os
import queue
import random
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self

import grpc

from suremark import files
from suremark.api import wire
from suremark.errors import SuremarkError
from suremark.results import ItemInfo, Response, Result
from suremark.scoring.batching import response_batches
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub

KEY_VARIABLE = "SUREMARK_API_KEY"
LIST_SECONDS = 30
MESSAGES_AHEAD = 3


class Client:
    """Speaks TLS, except to this machine or with `plaintext`. `ca` and the others name PEM files, and imply TLS."""

    def __init__(
        self,
        server: str = "127.0.0.1:50051",
        *,
        key: str | None = None,
        ca: str | None = None,
        certificate: str | None = None,
        certificate_key: str | None = None,
        plaintext: bool | None = None,
        retry_seconds: float = 60,
    ) -> None:
        self.server, self._retry_seconds = server, retry_seconds
        if bool(certificate) != bool(certificate_key):
            raise SuremarkError("A client certificate and its key go together. Give both.")
        if plaintext and (ca or certificate):
            raise SuremarkError("Certificates are for TLS, and plaintext turns it off. Give one or the other.")
        if plaintext is None:
            plaintext = wire.is_loopback(server.rpartition(":")[0]) and not (ca or certificate)
        if plaintext:
            self._channel = grpc.insecure_channel(server, wire.CHANNEL_OPTIONS)
        else:
            pems = (files.read(os.fspath(name)) if name else None for name in (ca, certificate_key, certificate))
            self._channel = grpc.secure_channel(server, grpc.ssl_channel_credentials(*pems), wire.CHANNEL_OPTIONS)
        self._stub, self._reached = ScoringStub(self._channel), False
        key = (key or os.environ.get(KEY_VARIABLE, "")).strip()
        if not (key.isascii() and key.isprintable()):  # gRPC's own error would quote it
            raise SuremarkError("The API key holds characters that no key has. Copy it again.")
        self._metadata = [("authorization", f"Bearer {key}")] if key else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def items(self) -> list[ItemInfo]:
        """The items that have a live version."""
        return self._list(pb.ListItemsRequest())

    def describe(self, item: str, version: int | None = None) -> ItemInfo:
        return self._list(pb.ListItemsRequest(item=item, version=version))[0]

    def score(self, responses: Iterable[Response]) -> list[Result]:
        """One result for each response, in order."""
        return list(self.stream(responses))

    def stream(self, responses: Iterable[Response]) -> Iterator[Result]:
        """The same, holding only a few batches in memory. A broken or refused call is resumed, on the same versions."""
        messages = (pb.ScoreStreamRequest(responses=map(wire.encode_response, b)) for b in response_batches(responses))
        unanswered: deque[pb.ScoreStreamRequest] = deque()
        versions: dict[str, int] = {}
        failing_since = None
        while True:
            try:
                for reply in self._exchange(messages, unanswered, dict(versions)):
                    failing_since = None
                    for response, result in zip(unanswered.popleft().responses, reply.results, strict=True):
                        if result.version and not response.HasField("version"):
                            versions.setdefault(result.item, result.version)
                        yield wire.decode_result(result)
                return
            except grpc.RpcError as error:
                failing_since = failing_since or time.monotonic()
                pause = self._pause(error)
                if pause is None or time.monotonic() + pause - failing_since > self._retry_seconds:
                    raise self._explained(error) from error
                time.sleep(pause)

    def _exchange(
        self,
        messages: Iterator[pb.ScoreStreamRequest],
        unanswered: deque[pb.ScoreStreamRequest],
        versions: dict[str, int],
    ) -> Iterator[pb.ScoreStreamResponse]:
        """One call. It sends the unanswered messages again, and adds each new one to them."""
        outbox: queue.SimpleQueue[pb.ScoreStreamRequest | None] = queue.SimpleQueue()
        call = self._stub.ScoreStream(iter(outbox.get, None), metadata=self._metadata)

        def send(message: pb.ScoreStreamRequest) -> None:
            for response in message.responses if versions else ():
                if response.item in versions and not response.HasField("version"):
                    response.version = versions[response.item]
            outbox.put(message)

        try:
            for message in unanswered:
                send(message)
            while True:
                for message in islice(messages, MESSAGES_AHEAD - len(unanswered)):
                    unanswered.append(message)
                    send(message)
                if len(unanswered) < MESSAGES_AHEAD:  # there are no more messages to send
                    outbox.put(None)
                self._reached |= wire.REQUEST_ID in dict(call.initial_metadata() or ())
                if (reply := next(call, None)) is None:
                    break
                yield reply
        finally:
            outbox.put(None)
            call.cancel()
        if unanswered:
            raise SuremarkError(f"The service at {self.server} ended the call with responses unanswered.")

    def _list(self, request: pb.ListItemsRequest) -> list[ItemInfo]:
        try:
            reply = self._stub.ListItems(request, timeout=LIST_SECONDS, metadata=self._metadata)
        except grpc.RpcError as error:
            raise self._explained(error) from error
        self._reached = True
        return [wire.decode_item(item) for item in reply.items]

    def _pause(self, error: Any) -> float | None:
        """Seconds to wait, or None where trying again cannot help. A service never reached is likely misnamed."""
        asked = dict(error.trailing_metadata() or ()).get(wire.PUSHBACK)
        broken = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED) and self._reached
        return random.uniform(0.5, 1.5) * int(asked or 1_000) / 1_000 if asked or broken else None

    def _explained(self, error: Any) -> SuremarkError:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            return SuremarkError(
                f"The service at {self.server} is not available ({error.details()}). "
                "Check that `suremark serve` runs there, and that both ends agree on TLS."
            )
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            return SuremarkError(f"The service at {self.server} wants a valid API key. Put it in {KEY_VARIABLE}.")
        return SuremarkError(error.details())
