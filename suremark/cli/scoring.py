"""`suremark score`."""

import sys
from collections import Counter

from suremark.bulk import score_file
from suremark.cli.display import progress_bar
from suremark.progress import Progress
from suremark.results import DECISIONS
from suremark.store import Store
from suremark_training.jobs import inside_ray_job


def score_responses(
    source: str, item: str, out: str, version: int | None, server: str | None, location: str | None
) -> None:
    with progress_bar() as progress:
        if server:
            from suremark.client import Client

            with Client(server) as client:
                counts = score_file(client, source, item, out, version, progress)
        else:
            counts = _score_from_store(Store(location), source, item, out, version, progress)
    print(f"Wrote {out}: " + ", ".join(f"{counts[decision]} {decision}" for decision in DECISIONS) + ".")
    if counts["alert"]:
        print(f"{counts['alert']} response(s) raised a safety alert, and must be read by a person.")


def _score_from_store(
    store: Store, source: str, item: str, out: str, version: int | None, progress: Progress
) -> Counter[str]:
    info = store.manifest(item, version).info()
    if version is not None and version != store.live(item):
        print(f"Warning: version {version} of {item} is not the live one.", file=sys.stderr)
    if inside_ray_job():
        from suremark_training.jobs.scoring import score_in_job

        return score_in_job(store, source, info, out, progress)
    from suremark.scorer import Scorer

    return score_file(Scorer(store), source, item, out, info.version, progress)
