"""The commands that submit and change applications."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offerkit.cli.connection import App, connect
from offerkit.cli.output import (
    JsonOption,
    devices_header,
    ports,
    print_json,
    table,
    warn,
)
from offerkit.cli.status_report import headline
from offerkit.model.errors import InputError
from offerkit.model.phrases import show_devices

if TYPE_CHECKING:
    from offerkit.client.client import Client
    from offerkit.responses import Brief, DryRun

WaitOption = Annotated[bool, typer.Option("--wait", help="Wait, and exit with the result.")]


def print_whole(client: "Client", run: "Brief") -> None:
    """The answer to a change, with the executors that it only counts."""
    print_json({**run, **client.status(run)})


def _wait_for(client: "Client", runs: Sequence["Brief"], as_json: bool) -> None:
    finished = True
    for run in runs:
        result = client.wait(run)
        print_json(result) if as_json else print(headline(result), flush=True)
        finished &= result["state"] == "finished"
    if not finished:
        raise typer.Exit(1)


def submit(
    file: Annotated[Path, typer.Argument(help="A workload file, or - for standard input.")],
    wait: WaitOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say where it would go, or why not.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Submit each application in a file."""
    from offerkit.client.workloads import submit_file, try_file

    if wait and dry_run:
        raise InputError("a dry run has nothing to wait for")
    with connect() as client:
        if dry_run:
            _show_dry_run(try_file(client, file, warn), as_json)
            return
        runs = []
        for run in submit_file(client, file, warn):
            runs.append(run)
            if not as_json:
                news = "submitted" if run["created"] else "is already live"
                print(f"{run['name']} {news} as {run['id']}", flush=True)
            elif not wait:
                print_whole(client, run)
        if wait:
            _wait_for(client, runs, as_json)


def _show_dry_run(answers: "DryRun", as_json: bool) -> None:
    for answer in answers["applications"]:
        if as_json:
            print_json(answer)
            continue
        rows = [
            ["{group}/{index}".format_map(p), p["node"], show_devices(p), ports(p["ports"])]
            for p in answer["placements"]
        ]
        first, *rest = answer["text"].splitlines()
        header = ["executor", "node", devices_header(answer["placements"]), "ports"]
        placed = [table(header, rows)] if rows else []
        print(first, *placed, *rest, sep="\n")


def scale(
    app: App,
    group: str,
    count: int,
    more: Annotated[list[int] | None, typer.Argument(hidden=True, metavar="")] = None,
    remove: Annotated[
        list[int] | None, typer.Option(metavar="INDEX...", help="The executors to drop first.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Set the number of executors in a group."""
    # An option takes one value, so the rest of `--remove 1 2 3` arrives as arguments.
    if more and not remove:
        raise InputError("indexes go after --remove")
    with connect() as client:
        run = client.scale(app, group, count, remove=[*(remove or ()), *(more or ())])
        print_whole(client, run) if as_json else print(f"{app}/{group} scaled to {count}")


def kill(app: App, as_json: JsonOption = False) -> None:
    """End an application and stop its executors."""
    with connect() as client:
        run = client.kill(app)
        print_whole(client, run) if as_json else print(headline(run))


def retry(app: App, wait: WaitOption = False, as_json: JsonOption = False) -> None:
    """Run again the executors of an ended application that did not finish."""
    from offerkit.model.explanations import counted

    with connect() as client:
        run = client.retry(app)
        if not as_json:
            again = counted(run["retried"], "executor")
            print(f"{run['name']} ({run['id']}) runs {again} again", flush=True)
        elif not wait:
            print_whole(client, run)
        if wait:
            _wait_for(client, [run], as_json)
