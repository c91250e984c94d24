"""Whether an optional kind is absent: the cluster does not serve it, or we may not read it."""

import logging
import random

from offerkit_kubernetes.api import NO_ANSWER, Api, ApiError

log = logging.getLogger(__name__)

_ALWAYS_READABLE = "/api/v1/namespaces"
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0
_TIMEOUT = 10


class Absence:
    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        self._path = path
        self.absent = False
        self.status = 0  # 403 or 404, whichever last showed it to be absent.
        self._watching = False  # Whether it was a watch that was refused, or a list.
        self._pause = _FIRST_PAUSE
        self._logged: set[int] = set()  # Statuses, since the kind was last there.

    def begins(self, error: ApiError, watching: bool) -> bool:
        """Whether the error of a watch or a list shows that the kind is absent."""
        self._watching = watching
        self.absent = error.status == 404 or (error.status == 403 and self._is_withheld())
        if self.absent:
            self._log(error)
        return self.absent

    def lasts(self) -> bool:
        """Looks for an absent kind. An outage changes nothing here: the other kinds report it."""
        if not self.absent:
            return False
        if error := self._look():
            if error.status not in self._logged and (error.status != 403 or self._is_withheld()):
                self._log(error)
            return True
        if self._logged:
            log.info("%s can be read now", self._path)
        self.absent, self._pause = False, _FIRST_PAUSE
        self._logged.clear()
        return False

    def pause(self) -> float:
        """Until the next look. It grows, and is spread so that the kinds do not look together."""
        pause, self._pause = self._pause, min(self._pause * 1.5, _LONGEST_PAUSE)
        return pause * random.uniform(0.8, 1)

    def _log(self, error: ApiError) -> None:
        if error.status in (403, 404):
            self.status = error.status
        if error.status not in (NO_ANSWER, 401, 404, *self._logged):
            self._logged.add(error.status)
            log.warning("going on without %s until it can be read: %s", self._path, error)

    def _is_withheld(self) -> bool:
        """An API server that has just started forbids everything, until it has read its roles.

        So a refusal counts only if it comes again after another kind has been allowed.
        """
        try:
            self._api.call("GET", _ALWAYS_READABLE, timeout=_TIMEOUT, limit=1)
        except ApiError:
            return False
        error = self._look()
        return error is not None and error.status == 403

    def _look(self) -> ApiError | None:
        """With the verb that was refused, since a role may allow one and not the other."""
        try:
            if self._watching:
                self._api.stream(
                    self._path, _TIMEOUT, watch="true", resourceVersion=0, timeoutSeconds=1
                ).close()
            else:
                self._api.call("GET", self._path, timeout=_TIMEOUT, limit=1)
        except ApiError as error:
            return error
        return None
