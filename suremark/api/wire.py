"""Between the library's types and the gRPC messages."""

import ipaddress

from suremark.limits import MAX_BATCH_BYTES, MAX_IMAGE_BYTES
from suremark.results import Decision, ItemInfo, Reason, Response, Result, TraitResult
from suremark.v1 import scoring_pb2 as pb

SILENCE_SECONDS = 10
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 2 * MAX_BATCH_BYTES),
    ("grpc.enable_http_proxy", 0),  # student work goes only to the address that was named
    ("grpc.max_reconnect_backoff_ms", 2_000),
    # While a call waits, a peer that has been silent this long is pinged, and has as long again to answer.
    ("grpc.keepalive_time_ms", 1_000 * SILENCE_SECONDS),
    ("grpc.keepalive_timeout_ms", 1_000 * SILENCE_SECONDS),
    ("grpc.http2.ping_timeout_ms", 1_000 * SILENCE_SECONDS),  # gRPC waits for the longer of the two
    ("grpc.http2.max_pings_without_data", 0),
]
REQUEST_ID = "x-request-id"
PUSHBACK = "grpc-retry-pushback-ms"  # on a refusal that a later try may escape
_PLAIN = (
    *("id", "item", "sha256", "decision", "reason", "detail", "alert", "views", "runtime", "read_behind"),
    *("version", "confidence", "progression"),
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def encode_response(response: Response) -> pb.Response:
    # One byte past the limit is enough for the service to refuse this response alone.
    image = None if response.image is None else response.image[: MAX_IMAGE_BYTES + 1]
    return pb.Response(id=response.id, item=response.item, version=response.version, image=image, text=response.text)


def decode_response(message: pb.Response) -> Response:
    given = {field.name: value for field, value in message.ListFields()}
    return Response(**{"id": "", "item": "", **given})


def encode_result(result: Result) -> pb.Result:
    message = pb.Result(**{name: getattr(result, name) for name in _PLAIN})
    for name, trait in result.traits.items():
        message.traits.add(name=name, level=trait.level, suggested=trait.suggested, probabilities=trait.probabilities)
    return message


def decode_result(message: pb.Result) -> Result:
    given = {field.name: value for field, value in message.ListFields() if field.name in _PLAIN}
    traits = {t.name: TraitResult(t.level or None, t.suggested, dict(t.probabilities)) for t in message.traits}
    given |= {"decision": Decision(message.decision), "reason": Reason(message.reason)}
    return Result(**{"id": "", "item": "", **given}, traits=traits)


def encode_item(info: ItemInfo) -> pb.Item:
    traits = [pb.Trait(name=name, levels=levels) for name, levels in info.levels.items()]
    fields = {name: getattr(info, name) for name in ("id", "kind", "version", "columns", "read_behind", "fingerprint")}
    return pb.Item(**fields, traits=traits)


def decode_item(message: pb.Item) -> ItemInfo:
    levels = {trait.name: list(trait.levels) for trait in message.traits}
    columns, fingerprint = dict(message.columns), message.fingerprint
    return ItemInfo(message.id, message.kind, message.version, levels, columns, message.read_behind, fingerprint)
