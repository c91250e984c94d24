"""`offerkit simulate`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from offerkit.cli.output import JsonOption, print_json

_BAR_AFTER = 1.0  # Seconds. A short run shows no bar.


class OfferStyle(StrEnum):
    KUBERNETES = "kubernetes"
    MESOS = "mesos"


def simulate(
    cluster: Annotated[Path, typer.Option(help="The nodes: YAML, JSON or a trace's CSV.")],
    workload: Annotated[Path, typer.Option(help="The applications: YAML, JSON or a trace's CSV.")],
    config: Annotated[Path | None, typer.Option(help="A settings file.")] = None,
    offers: Annotated[
        OfferStyle, typer.Option(help="The system whose offers the fake cluster imitates.")
    ] = OfferStyle.KUBERNETES,
    known_runtimes: Annotated[
        bool, typer.Option("--known-runtimes", help="Make each run time its max_runtime.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a workload on an in-memory cluster, in virtual time."""
    from offerkit.cli.simulation_report import report
    from offerkit.simulation.simulate import simulate as run

    with _progress_bar() as progress:
        result = run(
            cluster,
            workload,
            config,
            offers=offers.value,
            known_runtimes=known_runtimes,
            progress=progress,
        )
    if as_json:
        print_json(result)
    else:
        print(report(result))


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        yield None
        return
    show_at = time.monotonic() + _BAR_AFTER
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task("Simulating", visible=False)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, visible=time.monotonic() > show_at
        )
