"""Read a caller's message in bounded time and memory.

Parsed whole, 20 MB of empty responses takes a gigabyte before anything can count them. So the router steps over the
message's fields itself, and gives protobuf one response at a time.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from google.protobuf.message import DecodeError

from suremark.errors import SuremarkError
from suremark.limits import MAX_BATCH_BYTES, MAX_BATCH_RESPONSES, MAX_IMAGE_BYTES, MAX_SEARCHED_CHARACTERS
from suremark.v1 import scoring_pb2 as pb

LONG = 4 * (MAX_SEARCHED_CHARACTERS + 1)  # bytes; nothing reads further into a text
MOST_FIELDS = 32  # beside a message's responses, and within a long response
RESULT_BYTES = 1_024  # what a response costs the router beyond its own size
VARINT, DELIMITED, FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types
TOO_MANY = (
    f"A message takes at most {MAX_BATCH_RESPONSES:,} responses and {MAX_BATCH_BYTES // 2**20} MB. "
    "Send more as several messages of one ScoreStream."
)


class TooLarge(SuremarkError):
    """A message is past the limits."""


@dataclass
class Message:
    responses: list[pb.Response] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # as they were sent
    digests: dict[int, str] = field(default_factory=dict)  # by row, the SHA-256 of each text that has been cut short

    @property
    def size(self) -> int:
        return sum(self.sizes) + RESULT_BYTES * len(self.sizes)


class Field(NamedTuple):
    number: int
    whole: memoryview
    value: memoryview | None  # of a string, bytes or message


def read_message(data: bytes) -> Message:
    """A ScoreBatchRequest or a ScoreStreamRequest, which are alike."""
    fields = _at_most(MAX_BATCH_RESPONSES + MOST_FIELDS, _fields(memoryview(data)))
    sent = [f.value for f in fields if f.number == pb.ScoreBatchRequest.RESPONSES_FIELD_NUMBER and f.value is not None]
    message = Message(sizes=list(map(len, sent)))
    if len(sent) > MAX_BATCH_RESPONSES or sum(message.sizes) > MAX_BATCH_BYTES:
        raise TooLarge(TOO_MANY)
    for row, view in enumerate(sent):
        response, digest = (pb.Response.FromString(bytes(view)), None) if len(view) <= LONG else _cut_short(view)
        message.responses.append(response)
        if digest:
            message.digests[row] = digest
    return message


def _cut_short(view: memoryview) -> tuple[pb.Response, str | None]:
    """Keep no more of a long response than a scorer needs in order to refuse it."""
    response, digest = pb.Response(), None
    for number, whole, value in _at_most(MOST_FIELDS, _fields(view)):
        if value is None or len(value) <= LONG:
            response.MergeFromString(bytes(whole))
        elif number == pb.Response.IMAGE_FIELD_NUMBER:
            response.image = bytes(value[: MAX_IMAGE_BYTES + 1])
        elif number == pb.Response.TEXT_FIELD_NUMBER:
            response.text, digest = str(value[:LONG], errors="ignore"), hashlib.sha256(value).hexdigest()
        else:
            raise TooLarge(f"A response's id or item is longer than {LONG // 1_000} KB. Check what is sent there.")
    return response, digest if len(response.text) >= MAX_SEARCHED_CHARACTERS else None


def _at_most(most: int, fields: Iterator[Field]) -> list[Field]:
    found = list(islice(fields, most + 1))
    if len(found) > most:
        raise TooLarge(TOO_MANY)
    return found


def _fields(view: memoryview) -> Iterator[Field]:
    end = 0
    while (start := end) < len(view):
        tag, after_tag = _varint(view, start)
        number, kind, value = tag >> 3, tag & 7, None
        if kind == DELIMITED:
            length, after_length = _varint(view, after_tag)
            end = after_length + length
            value = view[after_length:end]
        elif kind == VARINT:
            end = _varint(view, after_tag)[1]
        elif kind in FIXED_SIZES:
            end = after_tag + FIXED_SIZES[kind]
        if not number or not start < end <= len(view):
            raise DecodeError
        yield Field(number, view[start:end], value)


def _varint(view: memoryview, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(view[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise DecodeError
