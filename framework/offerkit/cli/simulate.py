"""`offerkit simulate`."""

import io
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from offerkit.cli.output import JsonOption, print_json, warn, write_file
from offerkit.model.errors import InputError
from offerkit.service.interpreter import tune_interpreter

EXAMPLES = Path(__file__).parents[1] / "examples"

_BAR_AFTER = 1.0  # Seconds. A short run shows no bar.
_GIVEN = "offerkit.given"
_NO_CONFIG = "the default settings"


class OfferStyle(StrEnum):
    KUBERNETES = "kubernetes"
    MESOS = "mesos"


class Repeating(TyperCommand):
    """Keeps every use of the flags that take one file, of which the parser keeps only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = [each for each in self.params if each.name in ("cluster", "workload", "state")]
        try:
            for flag in flags:
                flag.multiple = True
            ctx.meta[_GIVEN] = self.make_parser(ctx).parse_args(list(args))[0]
        finally:
            for flag in flags:
                flag.multiple = False
        return super().parse_args(ctx, args)


def simulate(
    context: typer.Context,
    cluster: Annotated[
        Path,
        typer.Option(help="The nodes: YAML, JSON, kubectl's or a trace's. Several are compared."),
    ],
    workload: Annotated[
        Path,
        typer.Option(help="The applications or pods, likewise; or a job table, or sacct -P's."),
    ],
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
    until: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Stop after this much virtual time, such as 3d."),
    ] = None,
    explain: Annotated[
        list[str] | None,
        typer.Option(metavar="APP", help="Explain this one.", show_default="the first that wait"),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write this HTML page.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a workload on an in-memory cluster, in virtual time."""
    from offerkit.cli.simulation_report import comparison_report, text_report
    from offerkit.simulation.simulate import Simulator

    given = context.meta.get(_GIVEN, {})
    for flag in ("workload", "state"):
        if len(given.get(flag, ())) > 1:
            raise InputError(f"--{flag} takes one file; only --cluster and --config are compared")
    clusters = list(map(Path, given.get("cluster", [cluster])))
    configs: Sequence[Path | None] = config or (None,)
    cases = list(product(clusters, configs))
    tune_interpreter()
    options = (explain or (), offers.value, known_runtimes, until)
    simulator = Simulator(workload, state, *options, warn=None if as_json else warn)
    with _progress_bar() as progress:
        compared = simulator.compare(cases, progress)
    done = dict(zip(_titles(clusters, configs), compared, strict=True))
    results = {title: case.result for title, case in done.items()}
    runs = list(results.values())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A job's id may be in any script.
    try:
        if not as_json:
            print(comparison_report(results, bool(explain)) if runs[1:] else text_report(runs[0]))
        elif runs[1:]:
            names = ({"config": str(c or _NO_CONFIG), "cluster": str(nodes)} for nodes, c in cases)
            print_json({"runs": [name | run for name, run in zip(names, runs, strict=True)]})
        else:
            print_json(runs[0])
    finally:  # A pipe to `head` must not cost the page.
        if report:
            from offerkit.cli.html_report import html_report

            names_of_clusters = ", ".join(dict.fromkeys(each.name for each in clusters))
            write_file(report, html_report(f"{workload.name} on {names_of_clusters}", done))


def _titles(clusters: Sequence[Path], configs: Sequence[Path | None]) -> Iterator[str]:
    """A name for each case, from the files in which the cases differ."""
    seen: Counter[str] = Counter()
    for cluster, config in product(clusters, configs):
        title = str(config or _NO_CONFIG)
        if clusters[1:]:
            title = f"{cluster} with {title}" if configs[1:] else str(cluster)
        seen[title] += 1
        yield title if seen[title] == 1 else f"{title} ({seen[title]})"


def demo(context: typer.Context) -> None:
    """Simulate a small example, in which a large GPU ask reserves a node and starts."""
    simulate(context, EXAMPLES / "cluster.yaml", EXAMPLES / "workload.yaml")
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
