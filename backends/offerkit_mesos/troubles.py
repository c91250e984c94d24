"""Logging trouble once for each spell of it, and its end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from offerkit_mesos.masters import MesosError

log = logging.getLogger(__name__)

_MOST_REMEMBERED = 10_000


class Troubles:
    def __init__(self) -> None:
        self._ongoing: set[str] = set()

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Swallows any error, so that one unreadable thing does not stop the others."""
        try:
            yield
        except Exception as error:
            if what not in self._ongoing:
                if len(self._ongoing) >= _MOST_REMEMBERED:
                    self._ongoing.clear()
                self._ongoing.add(what)
                cause = str(error) if isinstance(error, MesosError) else repr(error)
                log.warning("cannot read %s: %s", what, cause[:200])
        else:
            if what in self._ongoing:
                self._ongoing.discard(what)
                log.info("can read %s again", what)
