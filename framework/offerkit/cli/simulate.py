"""`offerkit simulate`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from offerkit.cli.output import JsonOption, print_json, table, write_file
from offerkit.service.interpreter import tune_interpreter

EXAMPLES = Path(__file__).parents[1] / "examples"

_BAR_AFTER = 1.0  # Seconds. A short run shows no bar.


class OfferStyle(StrEnum):
    KUBERNETES = "kubernetes"
    MESOS = "mesos"


def simulate(
    cluster: Annotated[Path, typer.Option(help="The nodes: YAML, JSON, kubectl's or a trace's.")],
    workload: Annotated[Path, typer.Option(help="The applications, or pods, likewise.")],
    config: Annotated[
        list[Path] | None, typer.Option(help="A settings file. Several are compared.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(help="A snapshot's state.json, to go on from that moment.")
    ] = None,
    offers: Annotated[
        OfferStyle, typer.Option(help="The system whose offers the fake cluster imitates.")
    ] = OfferStyle.KUBERNETES,
    known_runtimes: Annotated[
        bool, typer.Option("--known-runtimes", help="Make each run time its max_runtime.")
    ] = False,
    explain: Annotated[
        list[str] | None,
        typer.Option(metavar="APP", help="Explain this one.", show_default="the first that wait"),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write this HTML page.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a workload on an in-memory cluster, in virtual time."""
    from offerkit.cli.simulation_report import comparison, text_report
    from offerkit.simulation.simulate import simulate as run

    tune_interpreter()
    results = {}
    configs: Sequence[Path | None] = config or (None,)
    for settings in configs:
        with _progress_bar() as progress:
            results[str(settings or "the default settings")] = run(
                cluster,
                workload,
                settings,
                state=state,
                explain=explain or (),
                offers=offers.value,
                known_runtimes=known_runtimes,
                progress=progress,
            )
    [first, *others] = results.values()
    if not as_json:
        print(table(*comparison(results), upper=False) if others else text_report(first))
    elif others:
        print_json({"runs": [{"config": name} | result for name, result in results.items()]})
    else:
        print_json(first)
    if report:
        from offerkit.cli.html_report import html_report

        write_file(report, html_report(f"{workload.name} on {cluster.name}", results))


def demo() -> None:
    """Simulate a small example, in which a large GPU ask reserves a node and starts."""
    simulate(EXAMPLES / "cluster.yaml", EXAMPLES / "workload.yaml")
    print(f"\nIts files are in {EXAMPLES}", file=sys.stderr)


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
