"""Running a workload on the fake cluster, from files to results."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from offerkit.backend import load_plugin
from offerkit.core.scheduler import Core, Step
from offerkit.files.clusters import read_cluster
from offerkit.files.settings import read_settings
from offerkit.files.source import FilePath
from offerkit.files.workloads import read_workload
from offerkit.model.applications import Application
from offerkit.model.errors import InputError, quote, suggest
from offerkit.simulation.driver import Driver
from offerkit.simulation.history import History
from offerkit.simulation.results import results

_EXCLUSIVE = {"kubernetes": False, "mesos": True}


def simulate(
    cluster: FilePath,
    workload: FilePath,
    config: FilePath | None = None,
    *,
    offers: Literal["kubernetes", "mesos"] = "kubernetes",
    known_runtimes: bool = False,
    faults: object = None,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Runs a workload in virtual time, and returns what `offerkit simulate --json` prints.

    `faults` is an `offerkit_fake.Faults`. `progress` is called with the number of applications
    submitted so far and their total. A mistake in a file raises `InputError`.
    """
    if offers not in _EXCLUSIVE:
        raise InputError(f"offers: {quote(offers)} is unknown{suggest(str(offers), _EXCLUSIVE)}")
    settings, nodes = read_settings(config).core, read_cluster(cluster)
    make_cluster = load_plugin("fake").virtual_cluster
    assert make_cluster is not None
    fake = make_cluster(nodes, _EXCLUSIVE[offers], faults)
    core = Core(settings, fake.capabilities)
    applications = read_workload(workload, core.check)
    if known_runtimes:
        applications = [_with_known_runtimes(application) for application in applications]
    history = History()

    def on_step(step: Step) -> None:
        history.add(step, driver.now)
        if progress:
            progress(driver.submitted, len(applications))

    driver = Driver(core, fake, applications, on_step)
    driver.run()
    return results(history, core, nodes)


def _with_known_runtimes(application: Application) -> Application:
    groups = tuple(
        replace(group, max_runtime=group.process.runs_for) if group.max_runtime is None else group
        for group in application.groups
    )
    return replace(application, groups=groups)
