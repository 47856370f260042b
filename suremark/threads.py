"""How the threads of one process share it, so that long work holds up no short work."""

import os
import sys
from contextlib import suppress

NICER = 10
TURN_SECONDS = 0.001


def give_way() -> None:
    """Let other threads have the processor first. On Linux this affects only this thread, and those that it starts."""
    os.nice(NICER)


def use_spare_time() -> None:
    """The same, but more so: Linux also counts this thread's core as free when it places another."""
    give_way()
    with suppress(AttributeError, OSError):  # other systems, and some sandboxes, have no such class
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def take_short_turns() -> None:
    """By default, a thread that is busy in Python makes another wait 5 ms after each of its calls to a library."""
    sys.setswitchinterval(TURN_SECONDS)
