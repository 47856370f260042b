"""`suremark score`."""

import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from suremark.results import Decision, ItemInfo
from suremark.scoring.bulk import Plan, Request, Unfinished, carry_out, plan, scored_by
from suremark.scoring.rows import ScoreRow, Scoring
from suremark.store import Store
from suremark.store.safety import own_screen
from suremark_cli.display import progress_bar
from suremark_training.jobs import inside_ray_job


def score_on_server(client: Scoring, request: Request) -> None:
    _score(plan(request, client.describe), partial(scored_by, client))


def score_from_store(store: Store, request: Request) -> None:
    planned = plan(request, partial(describe_stored, store))
    if request.version is not None and request.version != store.live(request.item):
        print(f"Warning: version {request.version} of {request.item} is not the live one.", file=sys.stderr)
    if inside_ray_job():
        from suremark_training.jobs.scoring import scored_on_cluster

        _score(planned, partial(scored_on_cluster, store))
    else:
        from suremark.scoring.scorer import Scorer

        scorer = Scorer(store)
        scorer.load(planned.info.id, planned.info.version)  # or say why not, once and not in every row
        _score(planned, partial(scored_by, scorer))


def describe_stored(store: Store, item: str, version: int | None) -> ItemInfo:
    """This loads no model. A store's own safety screen decides alerts, so it counts towards the fingerprint."""
    manifest = store.manifest(item, version)
    info, screen = manifest.info(), manifest.item.response_kind.has_words and own_screen(store)
    return replace(info, fingerprint=info.fingerprint + hashlib.sha256(screen).hexdigest()) if screen else info


def _score(planned: Plan, score: Callable[[Plan], Iterator[ScoreRow]]) -> None:
    try:
        with progress_bar() as progress:
            counts = carry_out(planned, score, progress)
    except Unfinished as error:
        if error.counts:
            _report(planned.request.out, error.counts)
        raise
    _report(planned.request.out, counts)


def _report(out: str, counts: Counter[str]) -> None:
    print(f"Wrote {out}: " + ", ".join(f"{counts[decision]} {decision}" for decision in Decision) + ".")
    if counts["alert"]:
        print(f"{counts['alert']} response(s) raised a safety alert, and must be read by a person.")
