"""What a simulation starts from: a workload, a job history, a snapshot or a backend's files."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.core.scheduler import Core, offer_of
from offerkit.files.applications import ApplicationEntry
from offerkit.files.clusters import read_cluster
from offerkit.files.histories import find_history, read_history
from offerkit.files.settings import SettingsFile
from offerkit.files.snapshots import StoredRun, live_runs, read_state
from offerkit.files.source import FilePath, Kept, mistake
from offerkit.files.validation import validate
from offerkit.files.workloads import NO_APPLICATION, read_work
from offerkit.files.writing import application_document
from offerkit.model.applications import DEFAULT_QUEUE, Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.errors import InputError
from offerkit.model.events import Event, NodeChanged, WorkloadSeen
from offerkit.model.nodes import Node, Offer
from offerkit.model.settings import Settings
from offerkit.model.state import State, Taken
from offerkit.simulation.replay import Replay

_OWN_WORKLOAD = "with --state, the workload is the snapshot's own file"


class Start(NamedTuple):
    nodes: list[Node]
    applications: list[Application]  # Those that have yet to be submitted.
    state: State | None
    settings: Settings
    replay: Replay | None = None


def state_of(events: Sequence[Event], settings: Settings, now: float) -> State:
    """Of a cluster that is only read. A queue that the settings lack becomes the default."""
    core = Core(settings, Capabilities())
    nodes = {event.node.name: event.node for event in events if isinstance(event, NodeChanged)}
    held = {event.node: event.holdings for event in events if isinstance(event, Offer)}
    inputs: list[Event] = []
    for event in (event for event in events if not isinstance(event, Offer)):
        if isinstance(event, WorkloadSeen):
            if event.attempt and event.node not in nodes:
                continue
            if not core.view.has_queue(event.workload.queue):
                event = replace(event, workload=replace(event.workload, queue=DEFAULT_QUEUE))
        inputs.append(event)
    inputs += (offer_of(node, Taken(holdings=held.get(name, ()))) for name, node in nodes.items())
    core.step(inputs, now)
    return core.view.state(now)


def read_start(
    cluster: FilePath, workload: Kept, stored: FilePath | None, settings: SettingsFile
) -> Start:
    nodes, state = read_cluster(cluster, settings.backends), read_state(stored) if stored else None
    if header := find_history(workload):
        if state:
            raise mistake(workload, None, _OWN_WORKLOAD)
        replay = Replay(workload, read_history(workload, header), nodes, settings.core)
        return Start(nodes, replay.applications, None, replay.settings, replay)
    runs = {each.application.name: each for each in (live_runs(state) if state else ())}
    core = Core(settings.core, Capabilities(gpu_shares=True))
    listed, events = read_work(workload, settings.backends, cluster)
    applications = [each.application for each in listed]
    for each, application in zip(listed, applications, strict=True):
        if application.name not in runs or not _is_unchanged(runs[application.name], application):
            runs.pop(application.name, None)
            try:
                core.check(application)
            except InputError as error:
                raise each.refused(error) from None
    if events is not None:
        if state:
            raise mistake(workload, None, _OWN_WORKLOAD)
        outside = [event for event in events if not isinstance(event, NodeChanged)]
        if events and not outside:
            raise mistake(workload, None, "the file holds nodes, and no pod")
        nodes = _with_devices(nodes, events)
        state = state_of([*map(NodeChanged, nodes), *outside], settings.core, 0.0)
        return Start(nodes, [], state, settings.core)
    if state is None:
        if not applications:
            raise mistake(workload, None, NO_APPLICATION)
        return Start(nodes, applications, None, settings.core)
    going_on = [(runs[each.name], each) for each in applications if each.name in runs]
    for run, application in going_on:
        run.set_run_times({g.name: g.process.runs_for for g in application.groups}.get)
    _keep_only(state, (run.run.id for run, _ in going_on))
    new = [application for application in applications if application.name not in runs]
    return Start(_with_windows(state, nodes), new, state, settings.core)


def _with_devices(nodes: list[Node], events: list[Event]) -> list[Node]:
    """Which selections a device is in depends on the workloads that were read with it."""
    read = {e.node.name: e.node for e in events if isinstance(e, NodeChanged) and e.node.devices}
    return [replace(read[n.name], labels=n.labels) if n.name in read else n for n in nodes]


def _is_unchanged(stored: StoredRun, application: Application) -> bool:
    """Run times aside, which a real cluster does not know and a user may add."""

    def timeless(application: Application) -> list[object]:
        groups = [replace(g, process=replace(g.process, runs_for=None)) for g in application.groups]
        return [replace(application, groups=()), *groups]

    written = validate(ApplicationEntry, application_document(stored.application))
    return timeless(written.to_application()) == timeless(application)


def _keep_only(state: State, ids: Iterable[str]) -> None:
    kept = {*ids, *(run.id for run in state.runs if run.ended is not None)}
    dropped = {run.id for run in state.runs} - kept
    asks = {e.workload.id for e in state.executors if e.workload and e.run in dropped}
    for run in (run for run in state.runs if run.id in dropped):
        asks.update(p.ask for p in state.promises if p.ask.startswith(f"{run.id}."))
    state.runs = [run for run in state.runs if run.id in kept]
    state.executors = [executor for executor in state.executors if executor.run in kept]
    state.promises = [promise for promise in state.promises if promise.ask not in asks]
    broken = {r.ask for r in state.reservations if r.run in dropped or asks.intersection(r.members)}
    state.reservations = [record for record in state.reservations if record.ask not in broken]


def _with_windows(state: State, nodes: list[Node]) -> list[Node]:
    """A cluster file cannot spell a maintenance window."""
    known = {node.name: node for node in state.nodes}
    if {n.name: n.resources for n in nodes} != {n.name: n.resources for n in state.nodes}:
        state.fit = None
    return [replace(n, maintenance=known.get(n.name, n).maintenance) for n in nodes]
