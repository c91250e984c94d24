"""The commands that change the cluster rather than one application."""

from typing import Annotated

import typer

from offerkit.cli.connection import connect
from offerkit.cli.output import JsonOption, note, print_json, printable
from offerkit.model.errors import InputError


def _show(answer: object, words: str, as_json: bool) -> None:
    print_json(answer) if as_json else print(printable(words))


def cordon(node: str, as_json: JsonOption = False) -> None:
    """Place nothing more on a node."""
    with connect() as client:
        _show(client.cordon(node), f"{node} is cordoned", as_json)


def uncordon(node: str, as_json: JsonOption = False) -> None:
    """Undo a cordon or a drain, and reopen a node that was set aside."""
    with connect() as client:
        change = client.uncordon(node)
    _show(change, f"{node} is uncordoned", as_json)
    if why := change.get("still_closed"):
        note(f"{node} still takes no work: {why}")


def drain(node: str, as_json: JsonOption = False) -> None:
    """Cordon a node, and move its executors without using their retries."""
    with connect() as client:
        change = client.drain(node)
    _show(change, f"{node} is cordoned, and its executors are being stopped", as_json)


def teardown(
    yes: Annotated[bool, typer.Option("--yes", help="Confirm it.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Kill every application, remove the Mesos framework, and stop the server."""
    if not yes:
        raise InputError("teardown kills every application; add --yes to go ahead")
    with connect() as client:
        _show(client.teardown(), "the framework is being torn down", as_json)
