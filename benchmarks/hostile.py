"""One key sends its worst, while another sends single responses. load.py runs this.

The sender is a process of its own at the lowest priority, since a real one would not use the service's cores.
"""

import io
import multiprocessing
import os
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from threading import Event

import grpc
import numpy as np
import psutil
from PIL import Image

from peers import seconds
from printing import print_table
from suremark import Client, Response, Store
from suremark.limits import MAX_BATCH_BYTES, MAX_TEXT_CHARACTERS
from suremark.v1 import scoring_pb2 as pb
from suremark_cli.background import running_service
from suremark_services.router.access import add_key

WINDOW_SECONDS, GAP_SECONDS, TEXTS_A_DRAWING = 60, 0.02, 3
IDLE_STREAMS, SENDERS, MOST_SENT = 2_100, 4, 400  # each sender sends its messages in turn, one at a time
SCORING = "/suremark.v1.Scoring/"


def message(item: str, count: int = 1, **content: str | bytes) -> bytes:
    return pb.ScoreBatchRequest(responses=[pb.Response(id="1", item=item, **content)] * count).SerializeToString()


def png(width: int, height: int) -> bytes:
    image = Image.new("1", (width, height), 1)
    image.putpixel((0, 0), 0)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def large_messages(drawing: str, text: str) -> list[bytes]:
    return [
        message(text, text="a" * (MAX_BATCH_BYTES - 99) + "\N{GRINNING FACE}"),
        message(drawing, 6, image=bytes(22 * 2**20)),
        b"\n\0" * 10**7,
        message(drawing, 5, image=bytes(25 * 2**20)),
    ]


def slow_texts(drawing: str, text: str) -> list[bytes]:
    rng, marks = random.Random(0), "a" + "\u0301\u0323" * 40_000
    gibberish = "".join(rng.choices("asdfghjkl  ", k=MAX_TEXT_CHARACTERS))
    return [
        message("absent", text=marks),
        message(text, text=marks[:MAX_TEXT_CHARACTERS]),
        message("absent", 50, text="<b>a</b>" * (MAX_TEXT_CHARACTERS // 8)),
        message(text, text=gibberish),
    ]


def slow_images(drawing: str, text: str) -> list[bytes]:
    return [message(drawing, image=png(1, 64 * 10**6)), message(drawing, 4, image=png(8_000, 8_000))]


Messages = Callable[[str, str], list[bytes]]
# The idle streams, and the kinds of message.
ATTACKS: dict[str, tuple[int, list[Messages]]] = {
    "Idle streams": (IDLE_STREAMS, []),
    "Messages of 128 MB": (0, [large_messages]),
    "Slow texts": (0, [slow_texts]),
    "Huge images": (0, [slow_images]),
    "All at once": (IDLE_STREAMS // 10, [large_messages, slow_texts, slow_images]),  # more would shut out its own calls
}


def attack(name: str, address: str, key: str, items: tuple[str, str], begun: Event, over: Event) -> None:
    """Sends until `over`, and takes no notice of being asked to pause."""
    os.nice(19)
    (streams, kinds), metadata = ATTACKS[name], [("authorization", f"Bearer {key}")]
    messages = [kind(*items) for kind in kinds]
    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(SENDERS * len(ATTACKS)) as pool:

        def send(own: Sequence[bytes], first: int) -> None:
            for data in islice(cycle(own), first, first + MOST_SENT):
                with suppress(grpc.RpcError):
                    channel.unary_unary(f"{SCORING}ScoreBatch")(data, metadata=metadata, timeout=2 * WINDOW_SECONDS)
                time.sleep(WINDOW_SECONDS / MOST_SENT)

        stream = channel.stream_stream(f"{SCORING}ScoreStream")
        silence = Event()
        _open = [stream(iter(silence.wait, True), metadata=metadata) for _ in range(streams)]
        for own in messages:
            for first in range(SENDERS):
                pool.submit(send, own, first)
        begun.set()
        over.wait(10 * WINDOW_SECONDS)
        os._exit(0)  # at once, with every call still open


def latencies(client: Client, texts: Sequence[Response], drawings: Sequence[Response]) -> list[list[float]]:
    """Of single texts and of single drawings, in milliseconds."""
    found: list[list[float]] = [[], []]
    sources, until = (cycle(texts), cycle(drawings)), time.monotonic() + WINDOW_SECONDS
    for kind in cycle([0] * TEXTS_A_DRAWING + [1]):
        if time.monotonic() > until:
            break
        found[kind].append(1000 * seconds(client.score, [next(sources[kind])]))
        time.sleep(GAP_SECONDS)
    return found


def hostile_key(store: Store, keys: str, drawings: list[Response], texts: list[Response]) -> None:
    context, rows = multiprocessing.get_context("spawn"), []
    own = {name: add_key(keys, name, [], all_items=True)[0] for name in ("victim", *ATTACKS)}
    with (
        running_service(store.location, "--keys", keys) as service,
        Client(service.address, key=own["victim"]) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        router = psutil.Process(service.process.pid)

        def measure() -> tuple[list[list[float]], float]:
            timing, peak = pool.submit(latencies, client, texts, drawings), 0
            while not timing.done():
                peak = max(peak, router.memory_info().rss)
                time.sleep(0.01)
            return timing.result(), peak / 1e9

        def add_row(name: str, found: list[list[float]], peak: float) -> None:
            tails = [np.percentile(kind, 99) for kind in found]
            cells = [
                f"{np.median(kind):.0f} / {tail:.0f} ({tail / np.percentile(alone, 99):.1f} times)"
                for kind, tail, alone in zip(found, tails, idle, strict=True)
            ]
            rows.append([name, " and ".join(str(len(kind)) for kind in found), *cells, f"{peak:.2f}"])

        client.score(texts + drawings)
        idle, peak = measure()
        add_row("Nothing", idle, peak)
        for name in ATTACKS:
            begun, over, items = context.Event(), context.Event(), (drawings[0].item, texts[0].item)
            sender = context.Process(target=attack, args=(name, service.address, own[name], items, begun, over))
            sender.start()
            begun.wait(10 * WINDOW_SECONDS)
            add_row(name, *measure())
            over.set()
            sender.join()
            wait_until_idle(router)
    print_table(["The other key sends", "Calls", "One text: p50 / p99 ms", "One drawing", "Router, peak GB"], rows)


def wait_until_idle(router: psutil.Process) -> None:
    """Work that a replica has begun is not stopped when its caller leaves."""
    family = router.children(recursive=True)
    for _ in range(10 * WINDOW_SECONDS):
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(1)
        if sum(sum(process.cpu_times()[:2]) for process in family) - before < 0.4:
            return
