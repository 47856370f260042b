"""What Prometheus scrapes from the router."""

from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram

from suremark.v1 import scoring_pb2 as pb


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._responses = Counter(
            "suremark_responses",
            "Responses answered",
            ["item", "version", "decision", "reason"],
            registry=self.registry,
        )
        self._seconds = Histogram(
            "suremark_batch_seconds",
            "Time to answer one batch, or one message of a stream",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300),
            registry=self.registry,
        )

    def record(self, results: Sequence[pb.Result], seconds: float) -> None:
        self._seconds.observe(seconds)
        # Only a result with a version names a real item, so a caller cannot create label values.
        tally = Tally((r.item if r.version else "", r.version or "", r.decision, r.reason) for r in results)
        for labels, count in tally.items():
            self._responses.labels(*labels).inc(count)
