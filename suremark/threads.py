"""How the threads of one process share it, so that long work holds up no short work."""

import os
import sys

NICER = 10
TURN_SECONDS = 0.001


def give_way() -> None:
    """Let other threads have the processor first. On Linux this affects only this thread, and those that it starts."""
    os.nice(NICER)


def take_short_turns() -> None:
    """By default, a thread that is busy in Python makes another wait 5 ms after each of its calls to a library."""
    sys.setswitchinterval(TURN_SECONDS)
