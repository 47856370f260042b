"""`suremark score`."""

import sys
from collections import Counter

from suremark.results import Decision
from suremark.scoring.bulk import Scoring, Source, score_file
from suremark.store import Store
from suremark_cli.display import progress_bar
from suremark_training.jobs import inside_ray_job


def score_on_server(client: Scoring, source: Source, item: str, out: str, version: int | None) -> None:
    with progress_bar() as progress:
        counts = score_file(client, source, item, out, version, progress)
    _report(out, counts)


def score_from_store(location: str | None, source: Source, item: str, out: str, version: int | None) -> None:
    store = Store(location)
    info = store.manifest(item, version).info()
    if version is not None and version != store.live(item):
        print(f"Warning: version {version} of {item} is not the live one.", file=sys.stderr)
    with progress_bar() as progress:
        if inside_ray_job():
            from suremark_training.jobs.scoring import score_in_job

            counts = score_in_job(store, source, info, out, progress)
        else:
            from suremark.scoring.scorer import Scorer

            counts = score_file(Scorer(store), source, item, out, info.version, progress)
    _report(out, counts)


def _report(out: str, counts: Counter[str]) -> None:
    print(f"Wrote {out}: " + ", ".join(f"{counts[decision]} {decision}" for decision in Decision) + ".")
    if counts["alert"]:
        print(f"{counts['alert']} response(s) raised a safety alert, and must be read by a person.")
