"""Finding the leading master, and asking masters and agents through the operator API."""

import os
import re
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import msgspec
from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError

from offerkit.model.errors import InputError, OperationError, quote
from offerkit.model.ports import MAX_PORT
from offerkit_mesos.settings import SECRET_VARIABLE, MesosSettings

Raw = dict[str, Any]
Credentials = tuple[str, str] | None

_ADDRESS = re.compile(r"(?:http://)?([A-Za-z0-9._-]+)(?::([0-9]{1,5}))?/?")
_ZOOKEEPER = re.compile(r"zk://(?:([^@]+)@)?([A-Za-z0-9._:,-]+)(/.+)")


class MesosError(OperationError):
    """Trouble that may pass. `status` is the HTTP status, where there was an answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def read_credentials(settings: MesosSettings) -> Credentials:
    secret = os.environ.get(SECRET_VARIABLE)
    if settings.secret_file:
        try:
            secret = Path(settings.secret_file).read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            cause = f"{settings.secret_file}: {error.strerror}"
            raise InputError(cause, "mesos.secret_file") from None
    if not secret:
        return None
    if not settings.principal or not (settings.principal + secret).isascii():
        cause = "a Mesos secret needs the setting mesos.principal, and both in ASCII"
        raise InputError(cause, "mesos.principal")
    return (settings.principal, secret)


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match[2] or 0) > MAX_PORT:
        shown = quote(text.rpartition("@")[2])  # Without any password.
        hint = "; TLS needs a proxy in front of the master" if text.startswith("https:") else ""
        raise InputError(
            f"--master: {shown} is not HOST:PORT, a list of those, or zk://HOSTS/PATH{hint}"
        )
    return f"{match[1]}:{match[2] or 5050}"


class Masters:
    def __init__(self, text: str | None) -> None:
        if not text:
            raise InputError("the mesos backend needs --master ADDRESS")
        self.redirect: str | None = None  # Where the last master said that the leader is.
        self._zookeeper = _ZOOKEEPER.fullmatch(text.strip())
        self._listed = cycle(
            [] if self._zookeeper else [_address(part) for part in text.split(",")]
        )

    def next(self) -> str:
        redirect, self.redirect = self.redirect, None
        return redirect or (
            _leader(*self._zookeeper.groups()) if self._zookeeper else next(self._listed)
        )


def _leader(login: str | None, hosts: str, path: str) -> str:
    client = KazooClient(hosts, auth_data=[("digest", login)] if login else None)
    try:
        client.start(timeout=10)
        # The contender with the lowest sequence number leads.
        first = min(
            (n for n in client.get_children(path) if n.startswith("json.info_")), default=None
        )
        if first is None:
            raise MesosError(f"no master is registered in ZooKeeper under {path}")
        address = msgspec.json.decode(client.get(f"{path.rstrip('/')}/{first}")[0])["address"]
        return f"{address.get('ip') or address['hostname']}:{address['port']}"
    except NoNodeError:
        raise MesosError(f"ZooKeeper has no {path}") from None
    except (KazooException, KazooTimeoutError, msgspec.MsgspecError, KeyError) as error:
        raise MesosError(f"ZooKeeper at {hosts}: {error!r}") from None
    finally:
        client.stop()
        client.close()


class Operator:
    def __init__(self, credentials: Credentials) -> None:
        self._http = httpx.Client(auth=credentials, trust_env=False, timeout=30)

    def call(self, address: str, kind: str, body: Raw | None = None) -> Raw:
        request = {"type": kind} | ({kind.lower(): body} if body else {})
        try:
            response = self._http.post(f"http://{address}/api/v1", json=request)
            if not response.is_success:
                raise MesosError(
                    f"{address} answered {kind} with {response.status_code}", response.status_code
                )
            answer: Raw = msgspec.json.decode(response.content).get(kind.lower(), {})
        except (httpx.HTTPError, msgspec.MsgspecError) as error:
            raise MesosError(f"no answer from {address}: {error}") from None
        return answer
