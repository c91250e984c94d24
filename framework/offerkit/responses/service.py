"""The answers about the server itself, and errors."""

from typing import Literal, TypedDict


class Error(TypedDict):
    """`description` is the status code in words, and `field` the key or parameter to blame."""

    status_code: int
    message: str
    description: str
    field: str | None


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
