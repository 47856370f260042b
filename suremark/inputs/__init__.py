"""What comes from outside: tables, drawings and texts."""

from typing import Protocol


class ModelInput(Protocol):
    """A response in the form that a backbone takes."""

    @property
    def text(self) -> str:
        """The words in it, which may be none."""

    @property
    def length(self) -> int:
        """Inputs of like length share a batch without waste."""

    @property
    def identity(self) -> str:
        """The same for responses that differ only in case and punctuation, or in their file's format."""
