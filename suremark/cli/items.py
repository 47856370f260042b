"""`suremark init` and `suremark check`."""

from suremark import storage
from suremark.cli.display import print_table
from suremark.errors import SuremarkError, Taken
from suremark.inputs.tables import refuse
from suremark.items import Item


def init_item(table: str, out: str, encoding: str) -> None:
    from suremark_training.draft import draft_item

    draft = draft_item(table, out, encoding)
    try:
        storage.create(out, draft.encode())
    except Taken:
        raise SuremarkError(f"{out} already exists. Choose another name with --out.") from None
    print(f"{draft}\nWrote {out}. Read it over, then run `suremark check {out}`.")


def check_item(item: Item) -> None:
    from suremark_training.check import check

    found = check(item)
    left_out = "".join(f"; {count} left out as {reason}" for reason, count in found.left_out.items())
    print(f"{item.id}: {found.usable} responses to train on{left_out}.")
    rows = [
        (trait, level, count, f"{count / max(1, sum(counts.values())):.0%}", "rare" * (level in found.rare[trait]))
        for trait, counts in found.counts.items()
        for level, count in counts.items()
    ]
    print_table(("trait", "level", "responses", "share", ""), rows)
    refuse(found.problems, most=None)
    print("No problems found.")
