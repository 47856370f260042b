"""Notice a text that says the same thing over again. A model's pooled features cannot count, so this is a rule."""

from suremark.inputs.texts import words

# By the length of a run of words, the share of a text that may repeat earlier runs. Honest lists repeat short ones,
# as in "I would need to know", and of 13,356 real answers these limits take five.
MOST_REPEATED = {3: 0.45, 8: 0.25}


def is_repetitive(text: str) -> bool:
    sequence = words(text).split()
    return any(_repeated(sequence, run) > most * len(sequence) for run, most in MOST_REPEATED.items())


def _repeated(sequence: list[str], run: int) -> int:
    """How many words lie in a run that has come before."""
    seen: set[tuple[str, ...]] = set()
    count = counted_to = 0
    for start, words_in_run in enumerate(zip(*(sequence[k:] for k in range(run)), strict=False)):
        if words_in_run in seen:
            count, counted_to = count + start + run - max(start, counted_to), start + run
        seen.add(words_in_run)
    return count
