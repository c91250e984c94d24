"""`offerkit run`: its flags, and the submission."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from offerkit.cli.applications import print_whole
from offerkit.cli.connection import complete, connect
from offerkit.cli.interrupts import Interrupted, Interrupts
from offerkit.cli.output import JsonOption, note, warn
from offerkit.model.errors import InputError, quote

_FLAGS = {
    **{key: f"--{key}" for key in ("gpu", "cpu", "memory", "image", "queue", "name", "env")},
    "count": "--nodes",
    "after": "--after",
    "max_runtime": "--time",
    "working_dir": "--workdir",
    "command": "COMMAND",
}
_FIELD = re.compile(rf"^(?:executors\[0\]\.)?(?:resources\.)?({'|'.join(_FLAGS)})\b\S*(?=: )")


def _by_flag(message: str) -> str:
    """A server's message, with the flag in place of a workload file's key."""
    return _FIELD.sub(lambda match: _FLAGS[match[1]], message)


def _variable(text: str) -> tuple[str, str]:
    name, given, value = text.partition("=")
    if not given and name not in os.environ:
        raise InputError(f"--env: {quote(name)} is not set here; give NAME=VALUE")
    return name, value if given else os.environ[name]


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Not for a shell.")],
    gpu: Annotated[str | None, typer.Option(metavar="N", help="On each node.")] = None,
    cpu: Annotated[str | None, typer.Option(metavar="N", show_default="1")] = None,
    memory: Annotated[str | None, typer.Option(metavar="Q", show_default="1Gi")] = None,
    nodes: Annotated[
        int, typer.Option(min=1, metavar="N", help="A gang, with one executor on each node.")
    ] = 1,
    image: Annotated[str | None, typer.Option(help="A container image.")] = None,
    queue: Annotated[str | None, typer.Option(show_default="default")] = None,
    name: Annotated[str | None, typer.Option(show_default="a new one")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="It fails after so long, as in 1h30m.")
    ] = None,
    workdir: Annotated[Path | None, typer.Option(help="On the node.", readable=False)] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="By default the value here. Repeatable."),
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="APP[:WHEN]",
            help="Start once that has finished, or :failed or :ended. Repeatable.",
            autocompletion=complete,
        ),
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Only print the run's id.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run one command on the cluster, show its output, and exit with its exit code."""
    from offerkit.cli.foreground import attend

    if time and time.isdigit():
        warn(f"--time: {time} is that many seconds; did you mean {time}m?")
    with connect() as client:
        interrupts = Interrupts()
        try:
            job = client.run(
                command,
                gpu=gpu,
                cpu=cpu,
                memory=memory,
                nodes=nodes,
                image=image,
                queue=queue,
                name=name,
                time=time,
                workdir=str(workdir.absolute()) if workdir else None,
                env=dict(map(_variable, env or ())),
                after=after or (),
            )
        except InputError as error:
            raise type(error)(_by_flag(str(error))) from None
        except Interrupted:
            note("the server has not answered; `offerkit status` will show if it has the job")
            raise typer.Exit(128 + interrupts.number) from None
        for warning in job["warnings"]:
            warn(_by_flag(warning))
        if not detach or interrupts.number:
            raise typer.Exit(attend(client, job, interrupts, as_json))
        print_whole(client, job) if as_json else print(job["id"])
