"""Whom a task runs as, and what would let it act as someone else."""

import getpass
import re
from collections.abc import Iterable
from functools import cache

from offerkit.model.errors import ForbiddenError, InputError, quote
from offerkit_mesos.masters import Raw
from offerkit_mesos.settings import MesosSettings

# With an image, Mesos starts its own executor on the agent as root, in the task's environment.
_STEER_THE_EXECUTOR = re.compile(
    r"(LD|MESOS|LIBPROCESS|GLOG|GLIBC|OPENSSL|SASL)_.*|GCONV_PATH|.*=.*", re.DOTALL
)
_STEER_DOCKER = re.compile(r"DOCKER_.*|PATH|HOME")
_own_user = cache(getpass.getuser)  # It may ask a directory service, and each task needs it.


def default_user(settings: MesosSettings) -> str:
    return settings.user or _own_user()


def check_variables(names: Iterable[str], docker: bool) -> None:
    """Refuses those that would change what root runs for a task with an image."""
    for name in names:
        if _STEER_THE_EXECUTOR.fullmatch(name) or (docker and _STEER_DOCKER.fullmatch(name)):
            raise ForbiddenError(
                f"with an image, only an admin may set the variable {quote(name)}; "
                "set it in the command or in the image",
                f"env.{name}",
            )


def docker_parameters(user: str | None, settings: MesosSettings) -> list[Raw]:
    """Mesos does not tell Docker the user. A name would not do: the image says what it means."""
    if user is None:
        return []
    if user == "root":
        return [{"key": "user", "value": "0:0"}]
    if user not in settings.docker_users:
        raise InputError(
            f"Docker cannot run it as {quote(user)} until the setting mesos.docker_users has "
            "that user's ids; the Mesos containerizer needs none"
        )
    return [
        {"key": "user", "value": settings.docker_users[user]},
        {"key": "security-opt", "value": "no-new-privileges"},  # An image can bring setuid files.
    ]
