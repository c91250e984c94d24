"""The list of commands, and how errors become exit statuses."""

import sys
from typing import Annotated

import typer

from offerkit.cli import (
    accounting,
    applications,
    cluster,
    copy_state,
    logs,
    operations,
    questions,
    run,
    schema,
    serve,
    simulate,
    status,
)
from offerkit.cli.output import note
from offerkit.model.errors import InputError, OperationError
from offerkit.service.interpreter import starting_quickly

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    simulate.demo,
    simulate.simulate,
    serve.serve,
    copy_state.copy_state,
    run.run,
    applications.submit,
    status.status,
    questions.explain,
    applications.scale,
    applications.kill,
    applications.retry,
    logs.logs,
    cluster.nodes,
    cluster.queues,
    cluster.declines,
    accounting.usage,
    accounting.events,
    questions.snapshot,
    questions.dashboard,
    operations.cordon,
    operations.uncordon,
    operations.drain,
    operations.teardown,
    schema.schema,
):
    app.command(
        cls=simulate.Repeating if command is simulate.simulate else None,
        # The flags after a job's program are that program's.
        context_settings={"allow_interspersed_args": command is not run.run},
    )(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"offerkit {version('offerkit')}")
        raise typer.Exit


@app.callback()
def offerkit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Places executors on a cluster's CPUs, memory, GPUs and ports."""


def main() -> None:
    try:
        with starting_quickly():
            app(prog_name="offerkit")
    except (InputError, OperationError) as error:
        note(error)
        sys.exit(2 if isinstance(error, InputError) else 1)
