"""What a simulation starts from: a workload, a job history, a snapshot or a backend's files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.core.scheduler import Core, offer_of
from offerkit.files.clusters import read_cluster
from offerkit.files.doubts import Doubt, Warn, Warnings, doubts
from offerkit.files.histories import find_history, read_history
from offerkit.files.settings import SettingsFile
from offerkit.files.snapshots import read_state
from offerkit.files.source import FilePath, Kept, mistake
from offerkit.files.workloads import NO_APPLICATION, Submitted, read_work
from offerkit.model.applications import DEFAULT_QUEUE, Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.errors import InputError, quote, suggest
from offerkit.model.events import Event, NodeChanged, WorkloadSeen
from offerkit.model.nodes import Node, Offer
from offerkit.model.settings import Settings
from offerkit.model.state import State, Taken
from offerkit.simulation.replay import Replay
from offerkit.simulation.resuming import resume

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
    cluster: FilePath, workload: Kept, stored: FilePath | None, settings: SettingsFile, warn: Warn
) -> Start:
    nodes = read_cluster(cluster, settings.backends, warn)
    state = read_state(stored) if stored else None
    if header := find_history(workload):
        if state:
            raise mistake(workload, None, _OWN_WORKLOAD)
        replay = Replay(workload, read_history(workload, header), nodes, settings.core)
        return Start(nodes, replay.applications, None, replay.settings, replay)
    listed, events = read_work(workload, settings.backends, Warnings(warn), cluster)
    if events is not None:
        if state:
            raise mistake(workload, None, _OWN_WORKLOAD)
        outside = [event for event in events if not isinstance(event, NodeChanged)]
        if events and not outside:
            raise mistake(workload, None, "the file holds nodes, and no pod")
        nodes = _with_devices(nodes, events)
        state = state_of([*map(NodeChanged, nodes), *outside], settings.core, 0.0)
        return Start(nodes, [], state, settings.core)
    if not (state or listed):
        raise mistake(workload, None, NO_APPLICATION)
    new = _new_applications(listed, state, settings.core)
    return Start(_with_windows(state, nodes) if state else nodes, new, state, settings.core)


def _new_applications(
    listed: list[Submitted], state: State | None, settings: Settings
) -> list[Application]:
    """Those that do not go on from the state, checked as a server would."""
    going_on = resume(state, [each.application for each in listed]) if state else {}
    runs = state.runs if state else ()
    # What `after` may name. A run's name in the file may be a shortened one.
    known = {key: run.application for run in runs for key in (run.id, run.application.name)}
    known |= {name: stored.run.application for name, stored in going_on.items()}
    core, new = Core(settings, Capabilities(gpu_shares=True)), []
    for each in listed:
        application, origin, warnings = each
        if application.name in going_on:
            warnings.add(origin, _deleted(application, known))
            continue
        try:
            core.check(application)
            new.append(_with_known_names(application, known))
        except InputError as error:
            raise each.refused(error) from None
        warnings.add(origin, doubts(application, on_server=False, find=known.get))
        known[application.name] = application
    return new


def _deleted(application: Application, known: dict[str, Application]) -> Iterator[Doubt]:
    for place, name in enumerate(each.application for each in application.after):
        if name not in known:
            yield Doubt(f"after[{place}]", f"{name} is not in the file, so it counts as killed")


def _with_known_names(application: Application, known: dict[str, Application]) -> Application:
    after = []
    for place, each in enumerate(application.after):
        if (name := each.application) not in known:
            cause = f"no application is named {quote(name)}{suggest(name, known)}"
            raise InputError(cause, f"after[{place}]")
        after.append(replace(each, application=known[name].name))
    return replace(application, after=tuple(after)) if after else application


def _with_devices(nodes: list[Node], events: list[Event]) -> list[Node]:
    """Which selections a device is in depends on the workloads that were read with it."""
    read = {e.node.name: e.node for e in events if isinstance(e, NodeChanged) and e.node.devices}
    return [replace(read[n.name], labels=n.labels) if n.name in read else n for n in nodes]


def _with_windows(state: State, nodes: list[Node]) -> list[Node]:
    """A cluster file cannot spell a maintenance window."""
    known = {node.name: node for node in state.nodes}
    if {n.name: n.resources for n in nodes} != {n.name: n.resources for n in state.nodes}:
        state.fit = None
    return [replace(n, maintenance=known.get(n.name, n).maintenance) for n in nodes]
