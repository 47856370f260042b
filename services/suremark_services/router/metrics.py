"""What Prometheus scrapes from the router. Every label value comes from the store or from this code."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence

import grpc
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from suremark.results import Decision, Reason
from suremark.store import Manifest
from suremark.v1 import scoring_pb2 as pb
from suremark_services.router.lanes import Lanes
from suremark_services.router.upstream import ScorerConnection

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
CONFIDENCE = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
VIEWS = (2, 3, 5, 8, 12, 20, 50)
METHODS = ("ScoreBatch", "ScoreStream", "ListItems")


class Metrics:
    def __init__(self, lanes: Lanes, scorers: Iterable[ScorerConnection]) -> None:
        self._lanes, self._scorers = lanes, list(scorers)
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"suremark_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"suremark_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, label: str, buckets: Sequence[float]) -> Histogram:
            return Histogram(f"suremark_{name}", meaning, [label], buckets=buckets, registry=registry)

        by_level = ("item", "version", "trait", "level")
        self._responses = counter("responses", "Responses answered", "item", "version", "decision", "reason")
        self._calls = counter("calls", "Calls ended", "method", "code")
        self._levels = counter("levels", "Levels given to scored responses", *by_level)
        self._alerts = counter("safety_alerts", "Responses that a person must read for the student's safety", "item")
        self._seconds = histogram("batch_seconds", "Time to answer a batch, or a message of a stream", "lane", SECONDS)
        self._confidence = histogram("confidence", "Confidence of the responses that a model saw", "item", CONFIDENCE)
        self._views = histogram("views", "Views that a drawing took", "item", VIEWS)
        self._deferral = gauge("expected_deferral_rate", "The share deferred in validation", "item", "version")
        self._shares = gauge("expected_level_share", "A level's share of those given in validation", *by_level)
        self.loading = gauge("versions_loading", "Promoted versions that the replicas have yet to load")
        # Prometheus sees no increase in a series that first appears at 1, and would miss the first safety alert.
        self._alerts.labels("")
        for method in METHODS:
            for code in (grpc.StatusCode.OK, grpc.StatusCode.INTERNAL, grpc.StatusCode.RESOURCE_EXHAUSTED):
                self._calls.labels(method, code.name)

    def expect(self, live: Iterable[Manifest]) -> None:
        """Publish what validation found for the live versions, and for no others."""
        self._deferral.clear()
        self._shares.clear()
        for manifest in live:
            item, version = manifest.item.id, manifest.version
            self._alerts.labels(item)
            self._deferral.labels(item, version).set(manifest.expected.deferral_rate)
            for reason in (Reason.NONE, Reason.LOW_CONFIDENCE):
                self._responses.labels(item, version, reason.decision, reason)
            for trait, levels in manifest.item.levels.items():
                for level, share in zip(levels, manifest.expected.level_shares[trait], strict=True):
                    self._levels.labels(item, version, trait, level)
                    self._shares.labels(item, version, trait, level).set(share)

    def record_call(self, method: str, code: str) -> None:
        self._calls.labels(method, code).inc()

    def record(self, results: Sequence[pb.Result], lane: str, seconds: float) -> None:
        self._seconds.labels(lane).observe(seconds)
        responses, levels = Tally[tuple[object, ...]](), Tally[tuple[object, ...]]()
        for result in results:
            version = result.version
            item = result.item if version else ""  # without a version, the item is whatever the caller typed
            responses[item, version or "", result.decision, result.reason] += 1
            if result.decision == Decision.SCORED:
                levels.update((item, version, trait.name, trait.level) for trait in result.traits)
            if result.alert:
                self._alerts.labels(item).inc()
            if result.views:
                self._confidence.labels(item).observe(result.confidence)
            if result.views > 1:
                self._views.labels(item).observe(result.views)
        for counter, tally in ((self._responses, responses), (self._levels, levels)):
            for labels, count in tally.items():
                counter.labels(*labels).inc(count)

    def collect(self) -> Iterator[Metric]:
        """What is read off the queues and the scorers at each scrape."""
        messages = GaugeMetricFamily("suremark_queue_messages", "Queued or being scored", labels=["kind", "lane"])
        size = GaugeMetricFamily("suremark_queue_bytes", "Queued or being scored", labels=["kind", "lane"])
        for lane in self._lanes.all.values():
            labels = [lane.kind.name, lane.name]
            messages.add_metric(labels, lane.messages.total())
            size.add_metric(labels, lane.bytes.total())
        up = GaugeMetricFamily("suremark_scorer_up", "Whether the scorer answers", labels=["kind"])
        retries = CounterMetricFamily("suremark_chunk_failures", "Chunks that got no answer", labels=["kind"])
        for scorer in self._scorers:
            up.add_metric([scorer.name], scorer.up)
            retries.add_metric([scorer.name], scorer.retries)
        yield from (messages, size, up, retries)
