"""The service under load and under faults, on the small items of a `suremark demo` run.

All traffic is to a service of its own on loopback, and bounded in count and time.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import grpc
import psutil

from arms import gigabytes
from broken_links import frozen_router, silent_connection
from hostile import hostile_key
from peers import seconds
from printing import print_machine
from suremark import Client, Response, Store
from suremark.api import wire
from suremark.v1 import scoring_pb2 as pb
from suremark.v1.scoring_pb2_grpc import ScoringStub
from suremark_cli.background import Service, running_service

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import copy_of, held_back, republish
from servers import replicas

CLIENTS, CALLS, CALL_SIZE, BAD, DRAWN = 8, 100, 200, 0.05, 0.1
MESSAGE, WINDOW_SECONDS, EXCESS = 8, 25, 5
SHARING_A_SERVICE = ["fairness", "overload", "soak"]
TRIALS = [*SHARING_A_SERVICE, "hostile", "silent", "frozen"]
QUEUE = "--queue-messages=64"  # on two cores, the default would take most of the window to fill


def soak(service: Service, store: Store, drawings: list[Response], texts: list[Response]) -> None:
    def call(number: int) -> tuple[bool, set[int | None]]:
        rng, sent = random.Random(number), []
        for k in range(CALL_SIZE):
            good = replace(rng.choice(drawings if rng.random() < DRAWN else texts), id=f"{number}-{k}")
            spoiled = {"image": good.image[:99]} if good.image else {"text": "a" * 20_001}
            sent.append(replace(good, id=f"bad-{good.id}", **spoiled) if rng.random() < BAD else good)
        with Client(service.address) as client:
            results = client.score(sent)
        versions = defaultdict(set)
        for result in results:
            versions[result.item].add(result.version)
        right = [(r.id, r.decision == "error") for r in results] == [(r.id, r.id.startswith("bad")) for r in sent]
        return right and all(len(found) == 1 for found in versions.values()), versions[texts[0].item]

    root, promoted = psutil.Process(service.process.pid), republish(store, texts[0].item)
    faults = {
        25: lambda: replicas(root, "drawing")[0].kill(),
        50: lambda: store.promote(promoted.item.id, promoted.version),
        70: lambda: replicas(root, "text")[0].kill(),
    }
    started, memory, right, versions = time.perf_counter(), [], 0, Counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for done, future in enumerate(as_completed([pool.submit(call, number) for number in range(CALLS)]), 1):
            right += future.result()[0]
            versions.update(future.result()[1])
            if done % 10 == 0:
                memory.append(f"{gigabytes(root.pid):.2f}")
            if done in faults:
                faults[done]()
    print(f"Soak: {CALLS * CALL_SIZE:,} responses in {time.perf_counter() - started:.0f} s.")
    print(f"{right} of {CALLS} calls were whole, in order and on one version. Calls by version: {dict(versions)}.")
    print(f"GB at each tenth: {', '.join(memory)}.\n", flush=True)


def overload(service: Service, drawings: list[Response]) -> None:
    request = pb.ScoreBatchRequest(responses=map(wire.encode_response, drawings[:MESSAGE]))
    with grpc.insecure_channel(service.address, wire.CHANNEL_OPTIONS) as channel:
        score, ended = ScoringStub(channel).ScoreBatch, []
        with ThreadPoolExecutor(CLIENTS) as pool:
            capacity = 48 / seconds(lambda calls: list(pool.map(score, calls)), [request] * 48)
        started, calls = time.perf_counter(), []
        for number in range(round(EXCESS * capacity * WINDOW_SECONDS)):
            time.sleep(max(0, started + number / (EXCESS * capacity) - time.perf_counter()))
            sent, future = time.perf_counter(), score.future(request, timeout=120)
            future.add_done_callback(lambda call, sent=sent: ended.append((call.code(), time.perf_counter() - sent)))
            calls.append(future)
        elapsed, seen = time.perf_counter() - started, list(ended)
        for future in calls:
            future.cancel()
    kept = sum(code == grpc.StatusCode.OK for code, _ in seen) / elapsed
    refusals = [took for code, took in seen if code == grpc.StatusCode.RESOURCE_EXHAUSTED]
    print(f"Capacity: {MESSAGE * capacity:.0f} drawings a second. At {EXCESS} times that: {kept / capacity:.0%} of it.")
    print(f"{len(refusals)} of {len(calls)} calls refused, in a median {1000 * statistics.median(refusals):.0f} ms.\n")


def fairness(service: Service, drawings: list[Response]) -> None:
    with Client(service.address) as small, Client(service.address) as large, ThreadPoolExecutor(1) as pool:
        small.score(drawings)
        idle = [min(seconds(small.score, [response]) for _ in range(2)) for response in drawings]
        batch, ratios = pool.submit(large.score, list(islice(cycle(drawings), 1000))), []
        for response, alone in cycle(zip(drawings, idle, strict=True)):
            time.sleep(0.2)
            if batch.done():
                break
            ratios.append(seconds(small.score, [response]) / alone)
        batch.result()
    print(
        f"One drawing takes {1000 * statistics.median(idle):.0f} ms alone. Beside a batch of 1,000 it takes a median "
        f"{statistics.median(ratios):.1f} and at most {max(ratios):.1f} times as long ({len(ratios)} calls).\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that `suremark demo` wrote")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    options = parser.parse_args()
    drawings = held_back(options.run / "drawing/item.yaml", "dye-drawing")
    texts = held_back(options.run / "text/item.yaml", "dye-explanation")
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        store = copy_of(Store(options.run / "models"), Path(scratch))
        if set(options.only) & set(SHARING_A_SERVICE):
            with running_service(store.location, QUEUE) as service:
                if "fairness" in options.only:
                    fairness(service, drawings)
                if "overload" in options.only:
                    overload(service, drawings)
                if "soak" in options.only:
                    soak(service, store, drawings, texts)
        if "hostile" in options.only:
            hostile_key(store, f"{scratch}/keys.yaml", drawings, texts)
        if "silent" in options.only:
            silent_connection(store, texts)
        if "frozen" in options.only:
            frozen_router(store, texts)


if __name__ == "__main__":
    main()
