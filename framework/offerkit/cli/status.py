"""`offerkit status`."""

import sys
import time
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from offerkit.cli.connection import complete, connect
from offerkit.cli.output import JsonOption, note, print_json
from offerkit.cli.status_report import MOST_ROWS, detail, overview
from offerkit.client.patience import patiently
from offerkit.model.errors import InputError, quote, suggest

if TYPE_CHECKING:
    from offerkit.client.client import Client
    from offerkit.responses import Status

T = TypeVar("T", bound=Mapping[str, Any])

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_RECENT = "1d"


def status(
    app: Annotated[
        str | None,
        typer.Argument(metavar="[APP]", help="A name, or a run's id.", autocompletion=complete),
    ] = None,
    queue: Annotated[str | None, typer.Option(help="Only this queue and those in it.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(help="Only runs, or APP's executors, in any such state. Repeatable."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY[=VALUE]", help="Only with it. Repeatable.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Leave out what ended longer ago.",
            show_default=f"{_RECENT}, but nothing with --json",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Leave out no old run, and none of APP's executors.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Show each change, until APP ends.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the applications, or show the executors of one."""
    states = [word.lower() for each in state or () for word in each.split(",")]
    if app is not None and (queue or owner or label or since):
        raise InputError("--queue, --owner, --label and --since are for the list, without APP")
    if since and everything:
        raise InputError("--all leaves nothing out, so it cannot go with --since")
    with connect() as client:
        if app is not None:
            _show_one(client, app, states, everything, watch, as_json)
            return
        from offerkit.model.runs import RunState

        _check_states(states, RunState)
        # Scripts have always been given the whole history.
        since = since or (None if everything or as_json else _RECENT)

        def look() -> dict[str, Any]:
            page = client.applications(
                queue=queue, owner=owner, state=states, label=label or (), since=since
            )
            older = {"older": page.get("older", 0)} if since else {}
            return {"applications": page["applications"], **older}

        def show(page: dict[str, Any]) -> None:
            print_json(page) if as_json else print(overview(page["applications"]), flush=True)
            if page.get("older") and not as_json:
                note(f"{page['older']:,} more ended over {since} ago; see --all and --since")

        first = look()
        if queue and not first["applications"]:
            _doubt_queue(client, queue)
        _show_changes(first, look, show, watch, as_json)


def _doubt_queue(client: "Client", queue: str) -> None:
    """It is no error, since a queue that has been removed may still have runs."""
    known = [each["name"] for each in client.queues()["queues"]]
    if queue not in known:
        note(f"no queue is named {quote(queue)}{suggest(queue, known)}")


def _check_states(states: list[str], kind: type[StrEnum]) -> None:
    known = list(map(str, kind))
    for state in set(states) - set(known):
        raise InputError(f"--state: {quote(state)} is unknown{suggest(state, known)}")


def _show_one(
    client: "Client", app: str, states: list[str], everything: bool, watch: bool, as_json: bool
) -> None:
    from offerkit.model.runs import ExecutorState

    _check_states(states, ExecutorState)

    def show(run: "Status") -> None:
        print_json(run) if as_json else print(detail(run, everything or bool(states)), flush=True)

    meant, listed = client.status(app, brief=True), states
    if not (states or everything or as_json) and sum(meant["counts"].values()) > MOST_ROWS:
        # A summary shows none that has finished, and a long sweep's would be megabytes.
        listed = [str(state) for state in ExecutorState if state is not ExecutorState.FINISHED]

    def look() -> "Status":
        return client.status(meant, state=listed)

    _show_changes(look(), look, show, watch, as_json)


def _timeless(answer: Mapping[str, Any]) -> object:
    """Time that passes is no change."""
    return [{**run, "elapsed": None} for run in answer.get("applications", [answer])]


def _show_changes(
    answer: T, look: Callable[[], T], show: Callable[[T], None], watch: bool, as_json: bool
) -> None:
    shown = None
    while True:
        if (facts := _timeless(answer)) != shown:
            if watch and not as_json and sys.stdout.isatty():
                print(_CLEAR_SCREEN, end="")
            show(answer)
        if not watch or answer.get("ended") is not None:
            return
        time.sleep(1)
        shown, answer = facts, patiently(look)
