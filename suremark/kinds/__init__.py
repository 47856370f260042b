"""The kinds of response. All that differs between them is in their own modules, behind `Kind`."""

from suremark.kinds.drawing import DRAWING
from suremark.kinds.kind import Kind, Screen, Screened, Setting
from suremark.kinds.text import TEXT

__all__ = ["DRAWING", "KINDS", "TEXT", "Kind", "Screen", "Screened", "Setting"]

KINDS: dict[str, Kind] = {kind.name: kind for kind in (DRAWING, TEXT)}
