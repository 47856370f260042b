"""When two spellings of a name are the same name."""

import re

ITEM_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_NUMBER = re.compile(r"-?\d+([.,]\d{1,2})?")  # 1,000 could be a thousand


def column_key(name: str) -> str:
    """'Response ID', 'response_id' and 'ResponseID' are one column."""
    return re.sub(r"[\s_]+", "", name).casefold()


def level_key(level: str) -> str:
    """'proficient ' is Proficient, and '2.0' and '2,0' are 2."""
    level = " ".join(level.split()).casefold()
    return str(float(level.replace(",", "."))) if _NUMBER.fullmatch(level) else level


def with_revision(model: str, revision: str | None) -> str:
    """A model's name as the item file's `backbone` takes it."""
    return f"{model}@{revision}" if revision else model
