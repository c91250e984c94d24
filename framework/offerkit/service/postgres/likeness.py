"""Warning a standby that would not carry on as the leader does."""

import logging
from hashlib import sha256

import msgspec

from offerkit.service.api.front import Front
from offerkit.service.postgres.lease import Sighting

log = logging.getLogger(__name__)


def _digest(data: bytes) -> str:
    """Short, so that it shows a difference and does not give a token away."""
    return sha256(data).hexdigest()[:8]


class Likeness:
    def __init__(self, front: Front) -> None:
        self._front = front
        self.token_digest = _digest(front.admin_token.encode())
        self._digested: tuple[object, str] = (None, "")
        self._holder: str | None = None
        self._settings_differ = False

    def settings_digest(self) -> str:
        if (core := self._front.settings.core) is not self._digested[0]:
            self._digested = (core, _digest(msgspec.json.encode(core, order="sorted")))
        return self._digested[1]

    def compare(self, leader: Sighting) -> None:
        """Logs each difference once."""
        if leader.holder != self._holder and leader.token_digest != self.token_digest:
            log.warning("the leader has another admin token; give all the same OFFERKIT_TOKEN")
        self._holder = leader.holder
        if leader.settings_digest is None:  # Its first renewal brings that.
            return
        differ = leader.settings_digest != self.settings_digest()
        if differ and not self._settings_differ:
            log.warning("the leader schedules by other settings than this server would")
        elif self._settings_differ and not differ:
            log.info("the leader has the same settings again")
        self._settings_differ = differ
