"""The core as a `State`, and back. A restart, a snapshot and a question all go through here."""

from collections import defaultdict

from msgspec.structs import replace

from offerkit.core.engine.wiring import Wiring
from offerkit.core.lifecycle.foreign_use import tells_of_others
from offerkit.core.state.asks import Ask
from offerkit.core.state.nodes import NodeState
from offerkit.model.devices import gpus_in
from offerkit.model.events import OccupantChanged
from offerkit.model.nodes import Node
from offerkit.model.ports import each_port
from offerkit.model.resources import GPU, add_amounts
from offerkit.model.runs import Executor, ExecutorState
from offerkit.model.state import VERSION, State, Taken


def dump(wiring: Wiring, now: float) -> State:
    """The state, which shares the core's own records. Encode it before the next step."""
    cluster, runs = wiring.cluster, wiring.runs.by_id.values()
    now, occupancy = max(now, cluster.clock.now), cluster.occupancy
    exclusive = cluster.capabilities.exclusive_offers
    others = {
        n.name: taken_of(n) for n in cluster.table.columns.rows if tells_of_others(n, exclusive)
    }
    foreign = sorted(occupancy.reported - cluster.accounts.allocations.keys())
    state = State(
        version=VERSION,
        now=now,
        sequence=wiring.runs.sequence,
        nodes=[],
        others={name: taken for name, taken in others.items() if taken != Taken()},
        room_age=wiring.offers.room_age(now),
        occupants=[OccupantChanged(key, *occupancy.occupants[key]) for key in foreign],
        volumes=list(cluster.volumes.values()),
        budgets=list(cluster.budgets.values()),
        runs=[run.record for run in runs],
        executors=[e for run in runs for ask in run.asks.values() for e in _used(ask)],
        declined={run.record.id: run.declined for run in runs if run.declined},
    )
    for part in (
        cluster.blames,
        cluster.quarantine,
        cluster.fairness,
        wiring.scorer,
        wiring.pending.wait_times,
        wiring.reservations,
        wiring.nominations,
        wiring.runs.suspensions,
        wiring.statuses,
        wiring.maintenance,
        wiring.preemption,
        wiring.evictions,
        wiring.external.gangs,
        wiring.external.runs,
    ):
        part.dump(state)
    if cluster.table.listing and not cluster.capabilities.gpu_shares:
        state.nodes = list(map(_with_whole_gpus, state.nodes))
    return state


def _with_whole_gpus(node: Node) -> Node:
    """Has a simulation keep shares to the listed GPUs, though the fake could share any."""
    counted = GPU in node.resources and not gpus_in(node.devices)
    return replace(node, whole_gpus=True) if counted else node


def load(wiring: Wiring, state: State) -> None:
    """Fills a new core, which takes the state's records over. The backend reports the nodes."""
    cluster = wiring.cluster
    cluster.clock.now = state.now
    cluster.fairness.load(state)
    wiring.statuses.load(state)
    wiring.maintenance.load(state)
    wiring.runs.suspensions.load(state)
    _load_runs(wiring, state)
    wiring.external.gangs.load(state)
    wiring.external.runs.load(state)
    wiring.evictions.load(state)
    asks = _asks(wiring)
    wiring.reservations.load(state, asks)
    wiring.nominations.load(state, asks)
    wiring.pending.wait_times.load(state, wiring.pending.asks())
    wiring.scorer.load(state)
    cluster.blames.load(state)
    cluster.quarantine.load(state, cluster.settings.failures)
    for occupant in state.occupants:
        cluster.accounts.put_occupant(occupant.id, occupant.node, occupant.presence)
    for volume in state.volumes:
        cluster.set_volume(volume.name, volume)
    for budget in state.budgets:
        cluster.set_budget(budget.name, budget)


def _load_runs(wiring: Wiring, state: State) -> None:
    executors: dict[str, list[Executor]] = defaultdict(list)
    for executor in state.executors:
        executors[executor.run].append(executor)
    wiring.runs.sequence = state.sequence
    for record in sorted(state.runs, key=lambda run: run.sequence):
        add = wiring.external.restore if record.outside else wiring.runs.add
        add(record, executors[record.id])
        wiring.runs.by_id[record.id].declined = state.declined.get(record.id, {})


def _asks(wiring: Wiring) -> dict[str, Ask]:
    """The asks that room may be held for, by id."""
    asks: list[Ask] = []
    for run in wiring.runs.by_id.values():
        asks += run.asks.values()
        gangs = dict.fromkeys([run.gang, *(ask.named_gang for ask in run.asks.values())])
        asks += (stand_in for gang in gangs if gang for stand_in in gang.expected.values())
    return {ask.id: ask for ask in asks}


def _used(ask: Ask) -> list[Executor]:
    """Its executors that differ from a new one."""
    executors, pending = (ask.executors[n] for n in sorted(ask.executors)), ExecutorState.PENDING
    return [e for e in executors if e.attempts or e.removed or e.workload or e.state is not pending]


def taken_of(node: NodeState) -> Taken:
    """What foreign work uses of a node: whatever is neither free nor ours."""
    amounts, own_ports = dict(node.node.resources), set(node.port_use)
    add_amounts(amounts, node.reported_free, -1)
    for attempt, allocation in node.allocations.items():
        own_ports.update(allocation.ask.demand.host_ports)
        if attempt not in node.uncounted:
            add_amounts(amounts, allocation.ask.demand.amounts, -1)
    ports: set[int] = set()
    if node.reported_ports != node.node.ports:
        ports = set(each_port(node.node.ports)) - set(each_port(node.reported_ports)) - own_ports
    if node.lists_gpus:
        del amounts[GPU]
    used = {name: amount for name, amount in amounts.items() if amount > 0}
    return Taken(used, tuple(sorted(ports)), node.foreign_holdings())
