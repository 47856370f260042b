"""`suremark score`."""

import sys
from contextlib import ExitStack

from suremark.bulk import Scoring, score_file
from suremark.cli.display import progress_bar
from suremark.results import DECISIONS
from suremark.store import Store


def score_responses(
    source: str, item: str, out: str, version: int | None, server: str | None, location: str | None
) -> None:
    with ExitStack() as stack:
        scoring: Scoring
        if server:
            from suremark.client import Client

            scoring = stack.enter_context(Client(server))
        else:
            store = Store(location)
            version = store.manifest(item, version).version
            if version != store.live(item):
                print(f"Warning: version {version} of {item} is not the live one.", file=sys.stderr)
            from suremark.scorer import Scorer

            scoring = Scorer(store)
        counts = score_file(scoring, source, item, out, version, stack.enter_context(progress_bar()))
    print(f"Wrote {out}: " + ", ".join(f"{counts[decision]} {decision}" for decision in DECISIONS) + ".")
    if counts["alert"]:
        print(f"{counts['alert']} response(s) raised a safety alert, and must be read by a person.")
