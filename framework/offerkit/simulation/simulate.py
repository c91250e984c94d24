"""Running a workload on the fake cluster, from files to results."""

from collections.abc import Callable, Sequence
from functools import cache
from os import fspath
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from offerkit.backend import load_plugin
from offerkit.core.scheduler import Core, Step
from offerkit.files.cells import read_span
from offerkit.files.doubts import Warn
from offerkit.files.limits import MAX_STATE_BYTES
from offerkit.files.settings import SettingsFile, read_settings
from offerkit.files.source import FilePath, Kept, mistake
from offerkit.model.applications import Application
from offerkit.model.errors import InputError, quote, suggest
from offerkit.simulation.driver import Driver
from offerkit.simulation.ending import Ending
from offerkit.simulation.explaining import Explaining
from offerkit.simulation.history import History
from offerkit.simulation.results import Results
from offerkit.simulation.start import Start, read_start

Progress = Callable[[int, int], None]

_EXCLUSIVE = {"kubernetes": False, "mesos": True}


class Case(NamedTuple):
    """One cluster with one settings file, and what came of it."""

    result: dict[str, Any]  # As `--json` prints it.
    settings: SettingsFile
    start: Start
    history: History


def simulate(
    cluster: FilePath,
    workload: FilePath,
    config: FilePath | None = None,
    *,
    state: FilePath | None = None,
    explain: Sequence[str] = (),
    offers: Literal["kubernetes", "mesos"] = "kubernetes",
    known_runtimes: bool = False,
    faults: object = None,
    progress: Callable[[int, int], None] | None = None,
    until: float | str | None = None,
) -> dict[str, Any]:
    """Runs a workload in virtual time, and returns what `offerkit simulate --json` prints.

    `state` is a snapshot's. `explain` names the applications to explain, instead of the first that
    still wait. `faults` is an `offerkit_fake.Faults`. `progress` is called with the number of
    applications submitted so far and their total. `until` stops it after so many seconds, or a
    duration such as `3d`. A mistake in a file raises `InputError`.
    """
    simulator = Simulator(workload, state, explain, offers, known_runtimes, until, faults)
    return simulator.compare([(cluster, config)], progress)[0].result


class Simulator:
    """Runs one workload, on any number of clusters and settings."""

    def __init__(
        self,
        workload: FilePath,
        state: FilePath | None,
        explain: Sequence[str],
        offers: str,
        known_runtimes: bool,
        until: float | str | None,
        faults: object = None,
        warn: Warn | None = None,
    ) -> None:
        if offers not in _EXCLUSIVE:
            hint = suggest(str(offers), _EXCLUSIVE)
            raise InputError(f"offers: {quote(offers)} is unknown{hint}")
        try:
            self._until = None if until is None else read_span(str(until).strip(), ",")
        except ValueError as error:
            raise InputError(f"until: {error}", "until") from None
        self._workload, self._state, self._explain = workload, state, explain
        self._exclusive, self._faults = _EXCLUSIVE[offers], faults
        self._known_runtimes = known_runtimes
        self._warn = cache(warn or (lambda warning: None))  # The cases share their files.

    def compare(
        self, cases: Sequence[tuple[FilePath, FilePath | None]], progress: Progress | None = None
    ) -> list[Case]:
        """Runs each pair of a cluster and settings. All files are checked first."""
        keep, starts, warnings = cache(Kept), [], []
        for cluster, config in cases:
            settings = read_settings(None if config is None else keep(fspath(config)))
            state = keep(fspath(self._state), MAX_STATE_BYTES) if self._state else None
            files = keep(fspath(cluster)), keep(fspath(self._workload)), state
            warnings.append(own := list(settings.warnings))
            start = read_start(*files, settings, own.append)
            for warning in own:
                self._warn(warning)
            starts.append((settings, start, Explaining(start, self._explain)))
        results = [self._run(start, explaining, progress) for _, start, explaining in starts]
        # One end for all, or the case that gives up first would have the shortest waits.
        end = max(each.waits_until for each in results)
        return [
            Case(each.data(end) | {"warnings": own}, settings, start, each.history)
            for each, own, (settings, start, _) in zip(results, warnings, starts, strict=True)
        ]

    def _run(self, start: Start, explaining: Explaining, progress: Progress | None) -> Results:
        make_cluster = load_plugin("fake").virtual_cluster
        assert make_cluster is not None
        fake = make_cluster(start.nodes, self._exclusive, self._faults)
        core, applications = Core(start.settings, fake.capabilities), start.applications
        if self._known_runtimes:
            applications = [_with_known_runtimes(application) for application in applications]
        history = History(start.state.now if start.state else 0.0, start.settings.gpu_equivalents)
        ending = Ending(start.settings, lambda: bool(core.view.waits()))
        may_not_end = self._until is None and _has_services(start)

        def on_step(step: Step) -> None:
            history.add(step, driver.now)
            if may_not_end:
                ending.see(step, driver.now)
            if self._explain:
                explaining.see(step)
            if progress:
                progress(driver.submitted, len(applications))

        driver = Driver(core, fake, applications, on_step)
        if self._explain:
            driver.on_rest = lambda until: explaining.rest(core, driver.now, until)
        if start.state:
            try:
                driver.resume(start.state)
            except LookupError as error:
                cause = f"its records disagree: {error!r}"
                raise mistake(self._state or self._workload, None, cause) from None
        if self._until is None:
            driver.run_to_end(ending.comes_before)
        else:
            _run_until(driver, history, self._until, len(applications))
        results = Results(history, core, start, self._until, driver.submitted, ending.cut_short)
        results.explanations = explaining.explanations(core, history, results.waiting)
        return results


def _run_until(driver: Driver, history: History, until: float, applications: int) -> None:
    driver.run(history.origin + until)
    if driver.core.view.executors or driver.submitted < applications:
        # The core's clock must reach the end too, since it says how long asks have waited.
        driver.step()
        driver.run(driver.now)
        history.last_change = driver.now


def _has_services(start: Start) -> bool:
    resumed = (run.application for run in (start.state.runs if start.state else ()))
    return any(
        group.is_service for each in (*start.applications, *resumed) for group in each.groups
    )


def _with_known_runtimes(application: Application) -> Application:
    groups = tuple(
        replace(group, max_runtime=group.process.runs_for) if group.max_runtime is None else group
        for group in application.groups
    )
    return replace(application, groups=groups)
