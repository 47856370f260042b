"""The gRPC client. It loads no torch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

import grpc

from suremark import wire
from suremark.batching import response_batches
from suremark.errors import SuremarkError
from suremark.results import ItemInfo, Response, Result
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub

LIST_SECONDS = 30


class Client:
    def __init__(self, server: str = "127.0.0.1:50051") -> None:
        self.server = server
        self._channel = grpc.insecure_channel(server, wire.CHANNEL_OPTIONS)
        self._stub = ScoringStub(self._channel)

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
        """The same, holding only a few batches in memory at a time."""
        failures: list[Exception] = []

        def requests() -> Iterator[pb.ScoreStreamRequest]:
            try:
                for batch in response_batches(responses):
                    yield pb.ScoreStreamRequest(responses=map(wire.encode_response, batch))
            except Exception as error:  # gRPC runs this in its own thread, where it would hide the cause
                failures.append(error)

        call = self._stub.ScoreStream(requests())
        try:
            with self._explained():
                for reply in call:
                    yield from map(wire.decode_result, reply.results)
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def _list(self, request: pb.ListItemsRequest) -> list[ItemInfo]:
        with self._explained():
            return [wire.decode_item(item) for item in self._stub.ListItems(request, timeout=LIST_SECONDS).items]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                message = f"The service at {self.server} is not available. Check that `suremark serve` runs there."
                raise SuremarkError(message) from error
            raise SuremarkError(error.details()) from error
