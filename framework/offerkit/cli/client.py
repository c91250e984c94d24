"""Calling the server, with each failure as one line."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote as url_quote

import httpx

from offerkit.model.errors import InputError, OperationError, quote
from offerkit.service.folder import (
    DEFAULT_ADDRESS,
    TOKEN_FILE,
    default_folder,
    read_token,
    token_from_environment,
)

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_BAD_INPUT = (400, 413, 422)


class UnreachableError(OperationError):
    pass


def path_step(name: str) -> str:
    if not name or "/" in name:
        raise InputError(f"{quote(name)} is not a name")
    # Dots too, or `..` would lead up.
    return url_quote(name, errors="replace").replace(".", "%2E")


def application_path(name: str) -> str:
    return f"/v1/applications/{path_step(name)}"


class Client:
    def __init__(self) -> None:
        address = os.environ.get("OFFERKIT_SERVER", "").strip() or DEFAULT_ADDRESS
        try:
            url = httpx.URL(address if "://" in address else f"http://{address}")
        except httpx.InvalidURL as error:
            raise InputError(f"OFFERKIT_SERVER: {error}") from None
        # The default server's token goes to no other machine, and through no proxy.
        local, stored = url.host in _LOOPBACK, default_folder() / TOKEN_FILE
        token = token_from_environment() or (
            read_token(stored) if local and stored.exists() else None
        )
        self.address = url.copy_with(userinfo=b"")
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            trust_env=not local,
            verify=ssl.create_default_context(),
        )

    @contextmanager
    def stream(
        self, method: str, path: str, body: object = None, **query: Any
    ) -> Iterator[httpx.Response]:
        query = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(None if query.get("follow") else 60, connect=5)
        try:
            with self._http.stream(
                method, path, json=body, params=query, timeout=timeout
            ) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(
                f"no server at {self.address} ({error}); start one with "
                "`offerkit serve --backend fake --cluster FILE`, or set OFFERKIT_SERVER"
            ) from None

    def send(self, method: str, path: str, body: object = None, **query: Any) -> httpx.Response:
        with self.stream(method, path, body, **query) as response:
            response.read()
            return response

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        response = self.send(method, path, body, **query)
        try:
            return response.json()
        except ValueError:
            raise self._refusal(response) from None

    def _refusal(self, response: httpx.Response) -> Exception:
        try:
            message = response.json()["message"]
        except (ValueError, KeyError, TypeError):
            return OperationError(
                f"{self.address} answered {response.status_code}, and not as offerkit does"
            )
        if response.status_code == 401:
            return OperationError(
                "the token is missing or wrong; set OFFERKIT_TOKEN to the server's, which is in "
                "the file `token` of its state folder"
            )
        return (InputError if response.status_code in _BAD_INPUT else OperationError)(message)
