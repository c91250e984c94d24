"""Python's own settings, for a process that is ours alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A request needs the interpreter's lock a dozen times, and by default would wait 5 ms for a busy
# loop each time.
_SWITCH_INTERVAL = 0.0005
_COLLECT_AFTER = 20_000  # New objects. At the default of 700, one step sets off dozens of passes.


def tune_interpreter() -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.freeze()  # Collections then skip the libraries' objects.
    gc.set_threshold(_COLLECT_AFTER)


@contextmanager
def building_to_keep() -> Iterator[None]:
    """Has collections skip what is built here, until `collect_all`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_all() -> None:
    gc.unfreeze()
    gc.collect()
