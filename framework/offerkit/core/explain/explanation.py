"""Why a run waits, from the filters, the pending queue and the held room that keep it waiting."""

from collections import Counter

import numpy as np

from offerkit.core.engine.wiring import Wiring
from offerkit.core.explain.domains import nearest_domains
from offerkit.core.explain.eviction import about_preemption
from offerkit.core.explain.suggestions import Suggestions
from offerkit.core.filter.quota import Quota
from offerkit.core.pending.precedence import Precedence
from offerkit.core.state.asks import BY_ORDER, Ask, LiveRun
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS, subject_of
from offerkit.core.state.gangs import NamedGang, forming
from offerkit.core.state.limit_holds import holds_of
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import DEVICES_TAKEN, Cause
from offerkit.model.durations import show_bound
from offerkit.model.errors import ConflictError, NotFoundError, quote, suggest
from offerkit.model.explanations import Explanation, Near, Start, Suggestion, Waiting
from offerkit.model.pipelines import goal_of, why_never
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import Awaited, ExecutorState

_MOST_ASKS = 10
_NEAREST = 3

Asks = dict[Ask, Waiting]


class Explainer:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._cluster = wiring.cluster
        self._filters = wiring.filters
        self._about_preemption: dict[object, list[str]] = {}  # By gang, or by ask.

    def find(self, name: str) -> tuple[LiveRun, Ask | None]:
        """An application by name or id, or an external workload with or without its namespace."""
        runs, external = self._wiring.runs.by_name, self._wiring.external.asks.values()
        if run := runs.get(name) or self._wiring.runs.by_id.get(name):
            return run, None
        names = {ask.workload.name: ask for ask in external if ask.workload}
        found = sorted(full for full in names if name in (full, full.rpartition("/")[2]))
        if len(found) > 1:
            raise ConflictError(f"several pods have that name: {', '.join(found[:5])}")
        if not found:
            hint = suggest(name, runs)
            raise NotFoundError(f"no live application or pod is named {quote(name)}{hint}")
        return names[found[0]].run, names[found[0]]

    def explain(self, run: LiveRun, only: Ask | None = None) -> tuple[Explanation, Asks]:
        """Explains a run or one of its asks. Starts are as far as is known without a forecast."""
        asks = [only] if only else list(run.asks.values())
        alike: dict[object, list[Ask]] = {}
        for ask in sorted(asks, key=BY_ORDER):
            if ask.pending:
                alike.setdefault((ask.group.name, ask.group.shape), []).append(ask)
        everyone = self._wiring.pending.asks() if alike else []
        in_line = [ask for ask in everyone if ask.run.queue is run.queue]
        kinds = list(alike.values())[:_MOST_ASKS]
        waiting = {same[0]: self._waiting(same, in_line) for same in kinds}
        pausing = (a for a in asks if a.backs_off_until > self._cluster.clock.now)
        executors = (e for ask in pausing if not ask.suspended for e in ask.executors.values())
        pauses = (e.not_before or 0 for e in executors if e.state is ExecutorState.PENDING)
        stops = (each.attempt.stop for each in self._cluster.accounts.stopping.values())
        explanation = Explanation(
            run.record.application.name,
            run.record.application.queue,
            str(run.record.state),
            list(waiting.values()),
            backing_off=sum(until > self._cluster.clock.now for until in pauses),
            stopping=sum(1 for stop in stops if stop and stop.preemptor == run.record.id),
            declined=dict(Counter(run.declined).most_common()),
            set_aside=next((ask.suspended for ask in asks if ask.suspended), None),
            after=[self._about(each) for each in run.record.unmet],
            held_back=0 if run.record.unmet else sum(ask.held_back for ask in asks),
        )
        return explanation, waiting

    def _about(self, awaited: Awaited) -> str:
        other = self._wiring.runs.by_id.get(awaited.run)
        if awaited.result or other is None:
            return f"It can never start: {why_never(awaited)}."
        now = f"{other.record.state}{f': {other.record.reason}' if other.record.reason else ''}"
        return f"It waits for {goal_of(awaited)}. That ({awaited.run}) is {now}."

    def _waiting(self, same: list[Ask], in_line: list[Ask]) -> Waiting:
        ask = same[0]
        wait, gang = self._wiring.diagnosis.wait(ask), forming(ask)
        hold = self._cluster.holds.of(ask)
        suggestions = Suggestions(self._wiring, ask)
        missing: Counter[str] = Counter()
        for member, count in gang.needs() if gang else ():
            if member.workload or not member.named_gang:  # The summary tells of slices.
                missing[member.group.name] += count
        if (
            isinstance(gang, NamedGang) and missing and missing.total() != gang.lacking()
        ):  # Any of them will do.
            missing = Counter({" or ".join(list(missing)[:_MOST_ASKS]): gang.lacking()})
        return Waiting(
            group=ask.group.name,
            count=sum(len(other.pending) for other in same),
            waited=self._cluster.clock.now - ask.waiting_since,
            summary=wait.summary,
            obstacles=wait.obstacles,
            queue_limit=self._limits(ask),
            place=in_line.index(ask) + 1,
            in_line=len(in_line),
            gang_missing=dict(missing),
            nearest=self._nearest(ask),
            reserved=hold.node_names() if hold else [],
            suggestions=[
                Suggestion(each.text, suggestions.nodes_for(each.group))
                for each in suggestions.best()
            ],
            start=self._start(ask),
            summary_covers=wait.summary_covers,
            preemption=self._preemption(ask),
            reserved_under=[each.level.path for each in holds_of(ask)],
            domains=nearest_domains(self._wiring, ask),
            queues_ahead=self._queues_ahead(ask),
        )

    def _queues_ahead(self, ask: Ask) -> list[str]:
        wiring = self._wiring
        precedence = Precedence(self._cluster, wiring.pending, wiring.gates)
        places = {
            each.queue.path: precedence.place(each.asks[0])
            for each in wiring.pending
            if each.possible and each.queue.known
        }
        ahead = (path for path, place in places.items() if place < precedence.place(ask))
        return sorted(ahead, key=lambda path: (places[path], path))

    def _limits(self, ask: Ask) -> str | None:
        """Every limit in the way, with those that keep it from only some of its nodes."""
        gates = self._wiring.gates
        blocked = gates.over_quota(ask)
        if blocked and blocked.never:
            return blocked.text
        return gates.in_words(self._wiring.goals.of(ask), gates.limits_in_the_way(ask)) or None

    def _preemption(self, ask: Ask) -> list[str]:
        key = forming(ask) or ask
        if key not in self._about_preemption:
            self._about_preemption[key] = about_preemption(self._wiring, ask)
        return self._about_preemption[key]

    def _start(self, ask: Ask) -> Start:
        gates, now = self._wiring.gates, self._cluster.clock.now
        if ask.workload and ask.workload.held:
            return Start("unknown: it waits for someone else, and not for room")
        if (blocked := gates.over_quota(ask)) and blocked.never:
            return Start(f"never, because {blocked.text}", never=True)
        if not self._filters.eligibility(ask.group.shape).possible:
            cause = (
                ask.group.shape.rules.blocked or "none of today's nodes could take it, even empty"
            )
            return Start(f"never, because {cause}", never=True)
        if (blocked := gates.blocked(ask)) and blocked.never:
            return Start(f"never, because {blocked.text}", never=True)
        group = self._cluster.holds.reservation_of(ask)
        if group and (met_by := group.met_by(now)) is not None:
            seconds = max(met_by - now, 0)
            return Start(f"within {show_bound(seconds)}, when its reserved room is free", seconds)
        return Start("unknown: no max_runtime says when what it waits for will end")

    def _nearest(self, ask: Ask) -> list[Near]:
        """The nodes that come nearest: those that pass the filters, by how little they lack."""
        eligibility, columns = (
            self._filters.eligibility(ask.group.shape),
            self._cluster.table.columns,
        )
        # The queue's limit has its own line, and says nothing about any one node.
        checks = [c for c in self._filters.dynamic_checks(ask) if c[0].reason is not Quota.reason]
        passing = np.all([eligibility.mask, *(passes for _, passes in checks)], axis=0)
        lacking = np.zeros(len(columns.rows))
        for name, amount in ask.demand.columns.items():
            if name in columns.index:
                lacking += np.clip(1 - columns.available[columns.index[name]] / amount, 0, 1)
        for subject, passes in columns.device_checks(ask.demand, eligibility.mask):
            # Where it lacks an amount, that says more.
            checks.append((Cause(DEVICES_TAKEN, subject), passes | (lacking > 0)))
        rows = np.lexsort((lacking, ~passing))[: min(int(passing.sum()), _NEAREST) or _NEAREST]
        return [
            self._near(ask, columns.rows[row], eligibility.first_failure(columns.rows[row], checks))
            for row in rows
        ]

    def _near(self, ask: Ask, node: NodeState, cause: Cause | None) -> Near:
        group, hindrance = node.reservation, str(cause) if cause else None
        if not cause and group and group is not self._cluster.holds.reservation_of(ask):
            hindrance = f"reserved for {group.records[node].application}"
        if not cause and (other := next((a for a in node.nominated if a.run is not ask.run), None)):
            hindrance = f"room is kept for {other.run.record.application.name}"
        return Near(node.name, _lacks(ask, node), hindrance)


def _lacks(ask: Ask, node: NodeState) -> dict[str, int]:
    demand, devices = ask.demand, node.available.devices
    free = node.available.columns()
    free[GPU] = max(devices, default=0) if demand.share else devices.count(MILLI) * MILLI
    lacks = {
        subject_of(name): amount - max(free.get(name, 0), 0)
        for name, amount in sorted(demand.columns.items(), key=lambda item: item[0] != GPU)
        if name not in (WHOLE_GPUS, GPU_SHARE)
    }
    return {name: amount for name, amount in lacks.items() if amount > 0}
