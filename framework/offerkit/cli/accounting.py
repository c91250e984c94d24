"""The commands about who used what, and who did what."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from offerkit.cli.connection import connect
from offerkit.cli.output import JsonOption, note, print_json, table
from offerkit.model.phrases import show_hours

Since = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Only the last so long, as in 7d.", show_default="all"),
]


class By(StrEnum):
    QUEUE = "queue"
    OWNER = "owner"
    APPLICATION = "application"


def usage(
    since: Since = None,
    by: Annotated[By, typer.Option(help="Whom to add it up for.")] = By.QUEUE,
    as_json: JsonOption = False,
) -> None:
    """Show the GPU-hours and CPU-hours that were used, with what still runs."""
    with connect() as client:
        data = client.usage(since=since, by=by.value)
    rows = (
        [
            row.get(by.value),
            show_hours(row["gpu_hours"]),
            show_hours(row["cpu_hours"]),
            ",".join(f"{model}={show_hours(n)}" for model, n in row["gpu_hours_by_model"].items()),
        ]
        for row in data["usage"]
    )
    header = [by.value, "gpu-hours", "cpu-hours", "gpu-hours by model"]
    print_json(data) if as_json else print(table(header, rows))


def events(
    app: Annotated[
        str | None, typer.Argument(metavar="[APP]", help="A name, or a run's id.")
    ] = None,
    node: Annotated[str | None, typer.Option(help="Only those of this node.")] = None,
    since: Since = None,
    limit: Annotated[int, typer.Option(min=1, help="Only the latest so many.")] = 1000,
    as_json: JsonOption = False,
) -> None:
    """Show who submitted, killed, scaled or drained what, and each preemption with its cause."""
    with connect() as client:
        data = client.events(app, node=node, since=since, limit=limit)
    rows = (
        [
            f"{datetime.fromtimestamp(e['time']):%Y-%m-%d %H:%M:%S}",
            e["kind"],
            e["run"],
            e["message"],
        ]
        for e in reversed(data["events"])
    )
    print_json(data) if as_json else print(table(["time", "event", "run", "message"], rows))
    if data["next"] is not None:
        note(f"there are more before these {limit:,}; see --limit")
