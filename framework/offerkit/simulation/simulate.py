"""Running a workload on the fake cluster, from files to results."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from offerkit.backend import load_plugin
from offerkit.core.scheduler import Core, Step
from offerkit.files.settings import read_settings
from offerkit.files.source import FilePath, mistake
from offerkit.model.applications import Application
from offerkit.model.errors import InputError, quote, suggest
from offerkit.simulation.driver import Driver
from offerkit.simulation.history import History
from offerkit.simulation.results import results
from offerkit.simulation.start import read_start

_EXCLUSIVE = {"kubernetes": False, "mesos": True}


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
) -> dict[str, Any]:
    """Runs a workload in virtual time, and returns what `offerkit simulate --json` prints.

    `state` is a snapshot's. `explain` names the applications to explain, instead of the first that
    still wait. `faults` is an `offerkit_fake.Faults`. `progress` is called with the number of
    applications submitted so far and their total. A mistake in a file raises `InputError`.
    """
    if offers not in _EXCLUSIVE:
        raise InputError(f"offers: {quote(offers)} is unknown{suggest(str(offers), _EXCLUSIVE)}")
    settings = read_settings(config)
    nodes, applications, stored = read_start(cluster, workload, state, settings)
    make_cluster = load_plugin("fake").virtual_cluster
    assert make_cluster is not None
    fake = make_cluster(nodes, _EXCLUSIVE[offers], faults)
    core = Core(settings.core, fake.capabilities)
    if known_runtimes:
        applications = [_with_known_runtimes(application) for application in applications]
    history = History(stored.now if stored else 0.0)

    def on_step(step: Step) -> None:
        history.add(step, driver.now)
        if progress:
            progress(driver.submitted, len(applications))

    driver = Driver(core, fake, applications, on_step)
    if stored:
        try:
            driver.resume(stored)
        except LookupError as error:
            raise mistake(state or workload, None, f"its records disagree: {error!r}") from None
    driver.run()
    return results(history, core, nodes, explain)


def _with_known_runtimes(application: Application) -> Application:
    groups = tuple(
        replace(group, max_runtime=group.process.runs_for) if group.max_runtime is None else group
        for group in application.groups
    )
    return replace(application, groups=groups)
