"""The servers that a client may call, and which secret goes to each."""

import os
import re
from collections.abc import Sequence
from ipaddress import ip_address
from typing import NamedTuple

import httpx

from offerkit.model.errors import InputError
from offerkit.service.folder import (
    DEFAULT_ADDRESS,
    TOKEN_FILE,
    clean_token,
    default_folder,
    read_token,
    token_from_environment,
)

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_SEPARATOR = re.compile(r",(?![^/]*@)")  # Not a comma in a password.


class Address(NamedTuple):
    url: httpx.URL

    def __str__(self) -> str:
        return str(self.url.copy_with(userinfo=b"")).rstrip("/")

    @property
    def is_local(self) -> bool:
        return self.url.host in _LOOPBACK

    def at(self, path: str) -> str:
        return str(self.url).rstrip("/") + path


def _parse(text: str, source: str) -> Address:
    try:
        return Address(httpx.URL(text if "://" in text else f"http://{text}"))
    except httpx.InvalidURL as error:
        raise InputError(f"{source}: {error}") from None


def _means_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


class Addresses:
    def __init__(self, server: str | Sequence[str] | None, token: str | None) -> None:
        source = "server" if server else "OFFERKIT_SERVER"
        given = server or os.environ.get(source, "")
        texts = _SEPARATOR.split(given) if isinstance(given, str) else given
        if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
            raise InputError("server: expected an address, or a list of them", "server")
        texts = [text.strip() for text in texts if text.strip()] or [DEFAULT_ADDRESS]
        self.listed = list(dict.fromkeys(_parse(text, source) for text in texts))
        self._token = clean_token(token, "token") if token else token_from_environment()
        self._local_token = self._token
        if not self._token and any(address.is_local for address in self.listed):
            stored = default_folder() / TOKEN_FILE
            self._local_token = read_token(stored) if stored.exists() else None

    def headers(self, address: Address) -> dict[str, str]:
        """The default state folder's token goes to no other machine."""
        token = self._local_token if address.is_local else self._token
        return {"Authorization": f"Bearer {token}"} if token else {}

    def follow(self, standby: Address, leader: str) -> Address | None:
        """The address of the leader that a standby names, unless it is not safe to call."""
        try:
            named = Address(httpx.URL(leader))
            host = named.url.host
        except (httpx.InvalidURL, UnicodeError):
            return None
        if named.url.scheme not in ("https", standby.url.scheme) or not host or named.url.userinfo:
            return None
        # Another machine's loopback is not ours, where some other server may listen.
        if _means_this_machine(host) and not _means_this_machine(standby.url.host):
            return None
        return next((each for each in self.listed if str(each) == str(named)), named)
