"""Python's own settings, for a process that is ours alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import cast

# A request needs the interpreter's lock a dozen times, and by default would wait 5 ms for a busy
# loop each time.
_SWITCH_INTERVAL = 0.0005
_COLLECT_AFTER = 20_000  # New objects. At the default of 700, one step sets off dozens of passes.
_COLLECT_AT_START_AFTER = 300_000  # More objects than all of a server's imports make.
_COLLECT_CALLS_AFTER = 2_000  # Each of httpx's responses is a cycle that holds its body.


@contextmanager
def starting_quickly() -> Iterator[None]:
    """Around a whole command, most of whose time would go into imports."""
    usual = gc.get_threshold()
    gc.set_threshold(_COLLECT_AT_START_AFTER)
    # httpx would import a command line of its own, with click, rich and pygments.
    sys.modules.setdefault("httpx._main", cast(ModuleType, None))
    try:
        yield
    finally:
        gc.freeze()  # Python collects several times as it exits.
        gc.set_threshold(*usual)


def import_fastapi_quickly() -> None:
    """Its dozens of models for OpenAPI are then built when that document is first asked for."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        import_module("fastapi")
    finally:
        del BaseModel.model_config["defer_build"]


def tune_for_calls() -> None:
    gc.freeze()
    gc.set_threshold(_COLLECT_CALLS_AFTER)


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
