"""Who is calling, and what they may do."""

import hmac
import posixpath
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.model.applications import Application, Group
from offerkit.model.errors import ForbiddenError, InputError, quote
from offerkit.model.queues import is_within
from offerkit.model.runs import Run
from offerkit.model.server_settings import ADMIN, ServerSettings
from offerkit.service.folder import read_token


class User(NamedTuple):
    name: str
    admin: bool
    queues: tuple[str, ...] = ()

    def owns(self, run: Run) -> bool:
        return self.admin or run.owner == self.name

    def must_be_admin(self) -> None:
        if not self.admin:
            raise ForbiddenError("only an admin may do this")

    def must_have_queue(self, path: str) -> None:
        """A queue's users may use the queues in it."""
        if not (self.admin or any(is_within(path, queue) for queue in self.queues)):
            raise ForbiddenError(f"{self.name} may not use the queue {quote(path)}", "queue")


class Tokens:
    def __init__(self, admin_token: str, settings: ServerSettings) -> None:
        self._users = {admin_token.encode(): User(ADMIN, admin=True)}
        for place, user in enumerate(settings.users):
            field = f"server.users[{place}].token_file"
            try:
                token = read_token(Path(user.token_file)).encode()
            except InputError as error:
                raise InputError(str(error), field) from None
            if other := self._users.get(token):
                raise InputError(f"{user.name} and {other.name} have the same token", field)
            self._users[token] = User(user.name, user.admin, user.queues)

    def user(self, token: str) -> User | None:
        """Every token is compared, so the time taken says nothing."""
        given = token.encode()
        found = [user for known, user in self._users.items() if hmac.compare_digest(known, given)]
        return found[0] if found else None


def _plain(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def with_allowed_mounts(application: Application, allowed: tuple[str, ...]) -> Application:
    """The path that was checked is the one that is mounted: `..` is resolved first."""

    def checked(group: Group, place: int) -> Group:
        mounts = tuple(replace(mount, host=_plain(mount.host)) for mount in group.process.mounts)
        for number, mount in enumerate(mounts):
            if not any(PurePosixPath(mount.host).is_relative_to(_plain(root)) for root in allowed):
                message = (
                    f"{quote(mount.host)} is not under a path in the setting server.allowed_mounts"
                )
                raise InputError(message, f"executors[{place}].mounts[{number}].host")
        return replace(group, process=replace(group.process, mounts=mounts))

    return replace(
        application, groups=tuple(checked(g, n) for n, g in enumerate(application.groups))
    )
