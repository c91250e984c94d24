"""The commands about applications."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offerkit.cli.output import (
    JsonOption,
    ago,
    devices,
    devices_header,
    ports,
    print_json,
    printable,
    table,
)
from offerkit.model.errors import InputError, OperationError

if TYPE_CHECKING:
    from offerkit.cli.client import Client

Data = dict[str, Any]

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_POLL_SECONDS = 0.25
_OUTLAST_RESTART = 300  # Seconds for which `--wait` and `--watch` bear with a missing server.


def _complete(start: str) -> list[str]:
    from offerkit.cli.client import Client

    try:
        runs = Client().call("GET", "/v1/applications", limit=1000)["applications"]
    except (InputError, OperationError):
        return []
    return sorted({run["name"] for run in runs if run["name"].startswith(start)})


App = Annotated[str, typer.Argument(metavar="APP", autocompletion=_complete)]


def submit(
    file: Annotated[Path, typer.Argument(help="A workload file.")],
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and exit with the result.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say where it would go, or why not.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Submit each application in a file."""
    from offerkit.cli.client import Client, application_path
    from offerkit.files.workloads import read_workload
    from offerkit.files.writing import application_document

    if wait and dry_run:
        raise InputError("a dry run has nothing to wait for")
    applications, client, runs = read_workload(file), Client(), []
    if dry_run:
        _dry_run(client, [application_document(each) for each in applications], as_json)
        return
    for application in applications:
        try:
            response = client.send("POST", "/v1/applications", application_document(application))
        except InputError as error:
            raise InputError(f"{file}: {application.name}: {error}") from None
        runs.append(run := response.json())
        if not as_json:
            news = "submitted" if response.status_code == 201 else "is already live"
            print(f"{run['name']} {news} as {run['id']}", flush=True)
        elif not wait:
            print_json(run)
    results = []
    for run in runs if wait else ():
        path = application_path(run["name"])
        while _patiently(client, path, id=run["id"], brief=True)["ended"] is None:
            time.sleep(_POLL_SECONDS)
        results.append(result := _patiently(client, path, id=run["id"]))
        print_json(result) if as_json else print(_headline(result))
    if any(result["state"] != "finished" for result in results):
        raise typer.Exit(1)


def _dry_run(client: "Client", documents: list[Data], as_json: bool) -> None:
    for answer in client.call("POST", "/v1/dry-run", {"applications": documents})["applications"]:
        if as_json:
            print_json(answer)
            continue
        rows = [
            ["{group}/{index}".format_map(p), p["node"], devices(p), ports(p["ports"])]
            for p in answer["placements"]
        ]
        headline, *rest = answer["text"].splitlines()
        header = ["executor", "node", devices_header(answer["placements"]), "ports"]
        placed = [table(header, rows)] if rows else []
        print(headline, *placed, *rest, sep="\n")


def _patiently(client: "Client", path: str, **query: Any) -> Any:
    import tenacity

    from offerkit.cli.client import UnreachableError

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(UnreachableError),
        wait=tenacity.wait_fixed(1),
        stop=tenacity.stop_after_delay(_OUTLAST_RESTART),
        reraise=True,
    )
    return retrying(client.call, "GET", path, **query)


def status(
    app: Annotated[str | None, typer.Argument(metavar="[APP]", autocompletion=_complete)] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Show each change, until APP ends.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the applications, or show the executors of one."""
    from offerkit.cli.client import Client, application_path

    client, shown = Client(), None
    render: Callable[[Any], str] = _overview if app is None else _detail

    def get(path: str, **query: Any) -> Any:
        return (
            client.call("GET", path, **query)
            if shown is None
            else _patiently(client, path, **query)
        )

    while True:
        data = _all_runs(get) if app is None else get(application_path(app))
        if data != shown:
            if watch and not as_json and sys.stdout.isatty():
                print(_CLEAR_SCREEN, end="")
            print_json(data) if as_json else print(render(data), flush=True)
        if not watch or data.get("ended") is not None:
            return
        shown = data
        time.sleep(1)


def _all_runs(get: Callable[..., Data]) -> Data:
    page = get("/v1/applications", limit=1000)
    runs = page["applications"]
    while page["next"] is not None:
        page = get("/v1/applications", limit=1000, before=page["next"])
        runs += page["applications"]
    return {"applications": runs}


def _counts(run: Data) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in run["counts"].items())
    return f"{counts} ({run['unreachable']} unreachable)" if run.get("unreachable") else counts


def _overview(data: Data) -> str:
    rows = [
        [
            *(run[key] for key in ("name", "state", "queue", "owner", "priority")),
            ago(run["submitted"]),
            _counts(run),
        ]
        for run in reversed(data["applications"])
    ]
    header = ["name", "state", "queue", "owner", "priority", "age", "executors"]
    return table(header, rows) if rows else "No applications."


def _headline(run: Data) -> str:
    reason = f": {run['reason']}" if run["reason"] else ""
    return printable(f"{run['name']} ({run['id']}) {run['state']}{reason}")


def _detail(run: Data) -> str:
    """One row for each attempt, and one for an executor that waits for its next."""
    rows: list[list[object]] = []
    has_pods = any(executor["workload"] for executor in run["executors"])
    for executor in run["executors"]:
        name, attempts = f"{executor['group']}/{executor['index']}", executor["attempts"]
        who = [name, executor["workload"].rpartition("/")[2]] if has_pods else [name]
        for attempt in attempts:
            current = attempt is attempts[-1]
            given = [devices(executor), ports(executor["ports"])] if current else [None, None]
            state = "unreachable" if current and executor.get("unreachable") else attempt["state"]
            opening = [*who, attempt["number"], state, attempt["node"], *given]
            rows.append([*opening, ago(attempt["start"]), attempt["exit_code"], attempt["reason"]])
        if executor["node"] is None:
            rows.append([*who, None, executor["state"], *[None] * 6])
    header = ["executor", *["pod"] * has_pods, "attempt", "state", "node"]
    header += [devices_header(run["executors"]), "ports", "age", "exit", "reason"]
    return f"{_headline(run)}\n{table(header, rows)}"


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
    from offerkit.cli.client import Client, application_path

    # An option takes one value, so the rest of `--remove 1 2 3` arrives as arguments.
    if more and not remove:
        raise InputError("indexes go after --remove")
    body = {"group": group, "count": count, "remove": [*(remove or ()), *(more or ())]}
    run = Client().call("POST", f"{application_path(app)}/scale", body)
    print_json(run) if as_json else print(f"{app}/{group} scaled to {count}")


def kill(app: App, as_json: JsonOption = False) -> None:
    """End an application and stop its executors."""
    from offerkit.cli.client import Client, application_path

    run = Client().call("DELETE", application_path(app))
    print_json(run) if as_json else print(_headline(run))
