"""Taking up a changed settings file, or changed tokens, without a restart."""

import logging
import os
import threading
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from stat import S_ISREG
from traceback import extract_tb

from offerkit.files.settings import read_settings
from offerkit.model.errors import InputError, OperationError
from offerkit.model.requests import Reload
from offerkit.service.access import Tokens
from offerkit.service.api.front import Front
from offerkit.service.database import AwayError
from offerkit.service.inbox import BusyError

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.5
_NEED_RESTART = ("tls_certificate", "tls_key", "log_format", "log_level", "lease_seconds")


def _origin(error: Exception) -> str:
    """Names an error's type and place. Its message is left out, as it may quote a secret."""
    frames = reversed(extract_tb(error.__traceback__)[-8:])
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}"


class Reloader:
    def __init__(self, front: Front) -> None:
        self._started_with = front.settings
        self._front = front
        self._awaited: list[Path] = []  # Token files that refused settings name, and that may come.
        self._loaded: object = self._stamps()

    def force(self) -> None:
        self._loaded = None

    def _stamps(self) -> dict[object, tuple[int, int, int]]:
        stamps: dict[object, tuple[int, int, int]] = {}
        for path in (
            self._started_with.path,
            *(user.token_file for user in self._front.settings.server.users),
            *self._awaited,
        ):
            with suppress(OSError):
                if path and Path(path).is_file():
                    stat = Path(path).stat()
                    stamps[path] = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        return stamps

    def run(self, stopping: threading.Event) -> None:
        seen = self._stamps()
        while not stopping.wait(_LOOK_EVERY):
            # Unchanged for one look, so that a file is not read while it is being written.
            earlier, seen = seen, self._stamps()
            if seen == earlier and seen != self._loaded and self._started_with.path in seen:
                try:
                    self._reload()
                except (AwayError, BusyError):
                    continue  # It is tried again, in the next term if need be.
                except (InputError, OperationError) as error:
                    log.error("the old settings stay in force: %s", error)
                except Exception as error:
                    log.error("the old settings stay in force: internal error: %s", _origin(error))
                self._loaded = seen

    def _reload(self) -> None:
        first, front = self._started_with, self._front
        settings = read_settings(first.path)
        paths = [Path(user.token_file) for user in settings.server.users]
        self._awaited = list(filterfalse(os.path.exists, paths))
        for path in paths:
            # Reading a pipe or a device might never end. `Tokens` reports a missing file.
            with suppress(OSError):
                if not S_ISREG(path.stat().st_mode):
                    raise InputError(f"{path}: only a regular file's token can be reloaded")
        with settings.naming_lines():
            tokens = Tokens(front.admin_token, settings.server)
        with front.changing:
            if context := front.context:
                context.loop.inbox.change(Reload(settings.core)).result()
                context.loop.settings = settings.server
            front.settings, front.tokens = settings, tokens
        log.info("reloaded the settings")
        for warning in settings.warnings:
            log.warning("%s", warning)
        fixed = [
            f"server.{key}"
            for key in _NEED_RESTART
            if getattr(settings.server, key) != getattr(first.server, key)
        ]
        fixed += [
            name for name, section in settings.backends.items() if section != first.backends[name]
        ]
        if fixed:
            log.warning("these take effect only after a restart: %s", ", ".join(fixed))
