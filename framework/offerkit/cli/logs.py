"""`offerkit logs`."""

import re
import sys
from typing import Annotated

import typer

from offerkit.cli.applications import App
from offerkit.cli.output import JsonOption, print_json
from offerkit.model.errors import InputError, quote


def logs(
    app: App,
    executor: Annotated[str | None, typer.Argument(metavar="[GROUP/INDEX]")] = None,
    attempt: Annotated[int | None, typer.Option(help="From 0.", show_default="the latest")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print an executor's output."""
    from offerkit.cli.client import Client, application_path

    match = re.fullmatch(r"([^/]*)(?:/([0-9]{1,9}))?", executor or "")
    if not match:
        raise InputError(f"{quote(executor)} is not GROUP/INDEX, as in worker/0")
    query = {"group": match[1] or None, "index": match[2], "attempt": attempt, "follow": follow}
    with Client().stream("GET", f"{application_path(app)}/logs", None, **query) as response:
        if as_json:
            for line in response.iter_lines():
                print_json({"line": line})
        else:
            for chunk in response.iter_bytes():
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
