"""Notice a response that only copies out the item's prompt."""

from suremark.inputs.texts import words

COPIED = 0.9  # the share of a text's three-word runs that must be in the prompt
LEAST_RUNS = 3  # a shorter text may share its words with the prompt and still be an answer


class Prompt:
    def __init__(self, text: str) -> None:
        self._runs = _runs(text)

    def is_copied_in(self, text: str) -> bool:
        runs = _runs(text) if self._runs else set()
        return len(runs) >= LEAST_RUNS and len(runs & self._runs) >= COPIED * len(runs)


def _runs(text: str) -> set[tuple[str, ...]]:
    sequence = words(text).split()
    return set(zip(sequence, sequence[1:], sequence[2:], strict=False))
