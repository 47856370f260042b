"""A stand-in for Serve that can be held, slowed and crashed at will, and what tests send to the router before it."""

import threading
import time

import grpc
import urllib3

from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringServicer

DRAWING, TEXT = "dye-drawing", "dye-explanation"
Code = grpc.StatusCode


class StandIn(ScoringServicer):
    """Holds a chunk with the text `hold` until `released`. The text `poison` fails every chunk in flight."""

    def __init__(self):
        self.seen, self.down, self.crashes, self.released = [], set(), 0, threading.Event()
        self.unloadable = set()

    def ScoreBatch(self, request, context):
        texts, crashes = {response.text for response in request.responses}, self.crashes
        if dict(context.invocation_metadata())["suremark-secret"] != "secret":
            context.abort(Code.UNAUTHENTICATED, "")
        self.seen += [response.id for response in request.responses]
        if "hold" in texts:
            self.released.wait(30)
        time.sleep(0.002)
        self.crashes += "poison" in texts
        if self.crashes != crashes or dict(context.invocation_metadata())["application"] in self.down:
            context.abort(Code.INTERNAL, "Traceback: private")
        results = (
            pb.Result(
                id=r.id,
                item=r.item,
                version=r.version,
                **self.outcome(r),
            )
            for r in request.responses
        )
        return pb.ScoreBatchResponse(results=results)

    def outcome(self, response):
        if response.text == "worrying":
            return {"decision": "error", "reason": "too_large", "alert": True}
        if response.version in self.unloadable:
            return {"decision": "error", "reason": "model_unavailable", "detail": "Cannot read s3://private"}
        return {"decision": "scored"} if response.id else {"decision": "error", "reason": "no_content"}


def batch(size, text="a", item=TEXT, name="", message=pb.ScoreBatchRequest):
    return message(responses=[pb.Response(id=f"{name}{k}", item=item, text=text) for k in range(size)])


def queued(service):
    lines = urllib3.request("GET", service.metrics).data.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("suremark_queue_messages"))


def bearer(key):
    return [("authorization", f"Bearer {key}")]
