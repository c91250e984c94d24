"""`offerkit logs`."""

import re
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from offerkit.cli.connection import App, connect
from offerkit.cli.lines import Lines
from offerkit.cli.output import JsonOption, note
from offerkit.client.patience import POLL_SECONDS, patiently
from offerkit.model.errors import InputError, NotFoundError, OperationError, quote, suggest

if TYPE_CHECKING:
    from offerkit.cli.streams import Streams
    from offerkit.client.client import Client
    from offerkit.responses import Attempt, Executor, Status

_ON_A_NODE = ("starting", "running")


def logs(
    app: App,
    executor: Annotated[str | None, typer.Argument(metavar="[GROUP/INDEX]")] = None,
    attempt: Annotated[int | None, typer.Option(help="From 0.", show_default="the latest")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    tail: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Begin with the last N lines.")
    ] = None,
    everyone: Annotated[
        bool, typer.Option("--all", help="Every executor, or all of GROUP, with prefixes.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the output of one executor, or of all."""
    match = re.fullmatch(r"([^/]*)(?:/([0-9]{1,9}))?", executor or "")
    if not match:
        raise InputError(f"{quote(executor)} is not GROUP/INDEX, as in worker/0")
    group, index = match[1] or None, int(match[2]) if match[2] else None
    if everyone and index is not None:
        raise InputError("--all goes with a GROUP, not with one executor")
    with connect() as client:
        if not everyone:
            meant = _once_begun(client, app, group, index) if follow and attempt is None else app
            lines = Lines(None, as_json)
            if follow:
                meant = client.status(meant, state=_ON_A_NODE)
                own = _executor(meant, group, index)
                if own and (live := _live_attempt(own, attempt)):
                    _follow(client, meant, own, live, tail, lines)
                    return
            for chunk in client.stream_logs(
                meant, group, index, attempt=attempt, tail=tail, follow=follow
            ):
                lines.add(chunk)
            lines.end()
            return
        from offerkit.cli.streams import Streams

        run = client.status(app)
        if group and group not in (known := [each["name"] for each in run["groups"]]):
            raise NotFoundError(f"no group is named {quote(group)}{suggest(group, known)}")
        _print_all(Streams(client, run, follow, True, as_json), group, attempt, tail)


def _executor(run: "Status", group: str | None, index: int | None) -> "Executor | None":
    place = (group or next((each["name"] for each in run["groups"]), None), index or 0)
    return next((e for e in run["executors"] if (e["group"], e["index"]) == place), None)


def _live_attempt(executor: "Executor | None", number: int | None) -> "Attempt | None":
    live = (each for each in (executor["attempts"] if executor else ()) if each["end"] is None)
    return next((each for each in live if number in (None, each["number"])), None)


def _follow(
    client: "Client",
    run: "Status",
    executor: "Executor",
    attempt: "Attempt",
    tail: int | None,
    lines: Lines,
) -> None:
    """Prints one attempt to its end, across a restart or a takeover."""
    from offerkit.cli.attempt_log import AttemptLog

    place, number = (executor["group"], executor["index"]), attempt["number"]
    chunks = partial(client.stream_logs, run, *place, attempt=number, tail=tail)
    log = AttemptLog(chunks, lines, None)

    def look() -> None:
        now = patiently(partial(client.status, run, state=_ON_A_NODE))
        own = _executor(now, *place)
        abandoned = bool(own and own["unreachable"] and now["ended"])
        log.update(attempt, _live_attempt(own, number) is not None, abandoned)

    log.print(look)
    if log.trouble and log.was_cut:
        raise OperationError(f"the end of the output may be missing: {log.trouble}")


def _once_begun(client: "Client", app: str, group: str | None, index: int | None) -> "Status":
    """The run, once the executor no longer waits for its first attempt to begin."""

    def look(name: "str | Status") -> "Status":
        return client.status(name, state=("pending", "starting"))

    def waits(run: "Status") -> bool:
        own = _executor(run, group, index)
        return bool(
            own and not run["ended"] and (own["state"] == "starting" or not own["attempts"])
        )

    if waits(run := look(app)):
        note(f"{run['id']}: waiting for it to start")
    while waits(run):
        time.sleep(POLL_SECONDS * 2)
        run = patiently(partial(look, run))
    return run


def _print_all(streams: "Streams", group: str | None, number: int | None, tail: int | None) -> None:
    """Begins with each executor's latest attempt. One that starts later is printed whole."""
    first: dict[tuple[str, int], int] = {}
    for look, run in enumerate(streams.statuses()):
        for executor in (each for each in run["executors"] if group in (None, each["group"])):
            place, attempts = (executor["group"], executor["index"]), executor["attempts"]
            if look == 0 and attempts:
                first[place] = attempts[-1]["number"] if number is None else number
            for attempt in attempts:
                if attempt["number"] >= first.get(place, 0) and number in (None, attempt["number"]):
                    streams.show(executor, attempt, tail if look == 0 else None)
    if streams.is_empty:
        note("no such attempt has started")
    if streams.incomplete:
        raise typer.Exit(1)
