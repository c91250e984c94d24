"""The core's state as data, and a new core that goes on from it."""

from collections.abc import Iterable, Iterator

from offerkit.core.journal import Record
from offerkit.core.nodes import NodeState
from offerkit.core.parts import Parts
from offerkit.core.scheduler import Core, Step
from offerkit.core.usable import UsableGpu
from offerkit.model.commands import Accept, Launch
from offerkit.model.events import Event, OccupantChanged
from offerkit.model.ports import each_port
from offerkit.model.resources import add_amounts
from offerkit.model.runs import ON_NODE, Executor, ExecutorState
from offerkit.model.state import VERSION, RoomAge, State, Taken


def export(core: Core, now: float) -> State:
    """It holds the core's own records, so encode it before the next step."""
    parts, policy = core.parts, core.parts.planner.policy
    parts.table.sync()
    now, runs, neighbours = max(now, parts.journal.now), parts.runs.by_id.values(), parts.neighbours
    others = {node.name: _taken(node) for node in parts.table.rows if node.free}
    foreign = sorted(neighbours.reported - parts.attempts.live.keys())
    return State(
        version=VERSION,
        now=now,
        sequence=parts.runs.sequence,
        nodes=list(parts.maintenance.reported.values()),
        others={name: taken for name, taken in others.items() if taken.amounts or taken.ports},
        room_age=_room_age(parts, now) if parts.capabilities.exclusive_offers else None,
        occupants=[OccupantChanged(key, *neighbours.occupants[key]) for key in foreign],
        volumes=list(parts.filters.volumes.values()),
        budgets=list(parts.preemption.budgets.values()),
        cordons=list(parts.maintenance.cordons.values()),
        runs=[run.record for run in runs],
        executors=[e for run in runs for a in run.asks.values() for e in a.executors if _used(e)],
        reservations=[hold.record for hold in parts.reservations.holds.values()],
        promises=list(parts.promises.records.values()),
        waiting_since={ask.id: ask.since for line in parts.lines for ask in line.asks},
        rested=parts.reservations.rested,
        declined={run.record.id: run.declined for run in runs if run.declined},
        failures=parts.set_aside.failures,
        set_aside=parts.set_aside.until,
        mix=list(parts.mix.counts.items()),
        seen=parts.mix.seen,
        fit=policy.export() if isinstance(policy, UsableGpu) else None,
        search_at=parts.preemption.search_at,
        search_again=parts.preemption.changed,
    )


def _used(executor: Executor) -> bool:
    pending = executor.state is ExecutorState.PENDING
    return bool(executor.attempts or executor.removed or executor.workload or not pending)


def _taken(node: NodeState) -> Taken:
    amounts, own_ports = dict(node.node.resources), set(node.port_use)
    add_amounts(amounts, node.free, -1)
    for attempt, placed in node.live.items():
        own_ports.update(placed.ask.demand.host_ports)
        if attempt not in node.uncounted:
            add_amounts(amounts, placed.ask.demand.amounts, -1)
    ports: set[int] = set()
    if node.free_ports != node.node.ports:
        ports = set(each_port(node.node.ports)).difference(each_port(node.free_ports), own_ports)
    return Taken({name: used for name, used in amounts.items() if used > 0}, tuple(sorted(ports)))


def _room_age(parts: Parts, now: float) -> RoomAge:
    times = [now if node.offered else node.offered_at for node in parts.table.rows]
    return RoomAge(
        now - min((at for at in times if at is not None), default=now), times.count(None)
    )


def restore_state(core: Core, state: State) -> None:
    """For a new core, which then needs `resume`."""
    parts = core.parts
    records: list[Record] = [*state.runs, *state.executors, *state.cordons]
    core.restore([*records, *state.reservations, *state.promises], state.now)
    parts.runs.sequence = state.sequence
    for ask in parts.lines.asks():
        ask.since = state.waiting_since.get(ask.id, ask.since)
    for run_id, run in parts.runs.by_id.items():
        run.declined = state.declined.get(run_id, {})
    parts.reservations.rested = state.rested
    parts.set_aside.failures = state.failures
    for name, until in state.set_aside.items():
        parts.set_aside.begin(name, until)
    parts.mix.counts, parts.mix.seen = dict(state.mix), state.seen
    if isinstance(parts.planner.policy, UsableGpu):
        parts.planner.policy.imported = state.fit


def running(core: Core) -> Iterator[Launch]:
    """What a cluster must be running to match a restored core."""
    for placed in core.parts.attempts.live.values():
        ask, run = placed.ask, placed.ask.run.record
        where = (placed.executor.index, ask.count, placed.attempt)
        yield Launch(
            run.id, run.application, ask.group, *where, {}, ask.id if ask.workload else None
        )


def workload_ids(state: State) -> frozenset[str]:
    live = (*ON_NODE, ExecutorState.PENDING)
    return frozenset(e.workload.id for e in state.executors if e.workload and e.state in live)


def resume(core: Core, state: State, report: Iterable[Event]) -> Step:
    """`report` is the cluster's first: nodes, offers, the connection and news of all that runs."""
    step = core.step([*state.occupants, *state.volumes, *state.budgets, *report], state.now)
    if not any(isinstance(command, Accept) for command in step.commands):
        # Starting up is no change that would call for a search.
        preemption = core.parts.preemption
        preemption.search_at, preemption.changed = state.search_at, state.search_again
        step.wake_at = core.parts.journal.timers.next()
    return step
