"""The list of commands, and how errors become exit statuses."""

import sys
from typing import Annotated

import typer

from offerkit.cli import simulate
from offerkit.model.errors import InputError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(simulate.simulate)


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
        app(prog_name="offerkit")
    except InputError as error:
        print(f"offerkit: {error}", file=sys.stderr)
        sys.exit(2)
