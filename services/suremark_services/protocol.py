"""What the router and the scorers agree on, beyond the gRPC messages."""

from collections.abc import Iterable

from suremark.v1 import scoring_pb2 as pb

SECRET_VARIABLE = "SUREMARK_SCORER_SECRET"  # Serve listens on every interface, so a scorer answers only to this secret
SECRET_HEADER = "suremark-secret"
LANE_HEADER = "suremark-lane"
EXPRESS, BULK = "express", "bulk"
STAMPS_HEADER = "suremark-stamps"  # the stamp of each of `versions_in` the chunk, with spaces between


def versions_in(responses: Iterable[pb.Response]) -> list[tuple[str, int]]:
    """Each item and version once, in the order that they first appear."""
    return list(dict.fromkeys((response.item, response.version) for response in responses))
