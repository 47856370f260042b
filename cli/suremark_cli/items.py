"""`suremark init` and `suremark check`."""

from suremark import files
from suremark.errors import SuremarkError, Taken
from suremark.inputs.tables import refuse
from suremark.items import Item
from suremark_cli.display import print_table


def init_item(table: str, out: str, encoding: str) -> None:
    from suremark_training.data.draft import draft_item

    draft = draft_item(table, out, encoding)
    try:
        files.create(out, draft.encode())
    except Taken:
        raise SuremarkError(f"{out} already exists. Choose another name with --out.") from None
    print(f"{draft}\nWrote {out}. Read it over, then run `suremark check {out}`.")


def check_item(item: Item) -> None:
    from suremark_training.data.check import check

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
