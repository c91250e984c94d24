"""The commands that change the cluster rather than one application."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from offerkit.cli.output import JsonOption, print_json, printable
from offerkit.model.errors import InputError


def _change_node(node: str, action: str, done: str, as_json: bool) -> None:
    from offerkit.cli.client import Client, path_step

    result = Client().call("POST", f"/v1/nodes/{path_step(node)}/{action}")
    print_json(result) if as_json else print(printable(f"{node} {done}"))


def cordon(node: str, as_json: JsonOption = False) -> None:
    """Place nothing more on a node."""
    _change_node(node, "cordon", "is cordoned", as_json)


def uncordon(node: str, as_json: JsonOption = False) -> None:
    """Undo a cordon or a drain."""
    from offerkit.cli.client import Client, path_step

    _change_node(node, "uncordon", "is uncordoned", as_json)
    with suppress(InputError):  # A cordon outlasts its node.
        shown = Client().call("GET", f"/v1/nodes/{path_step(node)}")
        if shown.get("cordoned"):
            print("The cluster has cordoned it too; undo that there.", file=sys.stderr)
        elif not shown["schedulable"]:
            print(
                f"It is still {shown.get('trouble') or 'closed for maintenance'}.", file=sys.stderr
            )


def drain(node: str, as_json: JsonOption = False) -> None:
    """Cordon a node, and move its executors without using their retries."""
    _change_node(node, "drain", "is cordoned, and its executors are being stopped", as_json)


def teardown(
    yes: Annotated[bool, typer.Option("--yes", help="Confirm it.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Kill every application, remove the Mesos framework, and stop the server."""
    from offerkit.cli.client import Client

    if not yes:
        raise InputError("teardown kills every application; add --yes to go ahead")
    result = Client().call("POST", "/v1/teardown")
    print_json(result) if as_json else print("the framework is being torn down")
