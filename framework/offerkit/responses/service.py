"""The answers about the server itself, and errors."""

from typing import Literal, NotRequired, TypedDict


class Error(TypedDict):
    """`description` is the status code in words, and `field` the key or parameter to blame.

    A server that does not lead adds `leader` to a 503: the leader's address, if there is one.
    """

    status_code: int
    message: str
    description: str
    field: str | None
    leader: NotRequired[str | None]


class Health(TypedDict):
    status: Literal["ok"]


class Snapshot(TypedDict):
    """The text of each file, by its name."""

    files: dict[str, str]


class TornDown(TypedDict):
    pass


class SignInCode(TypedDict):
    code: str


Pass = TypedDict("Pass", {"pass": str})
