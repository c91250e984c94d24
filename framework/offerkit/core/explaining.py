"""Why a run waits, from the masks, lines and reservations that keep it waiting."""

from collections import Counter

import numpy as np

from offerkit.core.asks import Ask, LiveRun
from offerkit.core.changes import Changes
from offerkit.core.filters import NEVER_FORMS
from offerkit.core.gangs import forming
from offerkit.core.nodes import NodeState
from offerkit.core.parts import Parts
from offerkit.core.queues import NEVER_WITHIN_MAX
from offerkit.core.room import GPU_SHARE, WHOLE_GPUS
from offerkit.core.rules import Check, subject_of
from offerkit.model.durations import show_duration
from offerkit.model.explanations import Explanation, Near, Start, Suggestion, Waiting
from offerkit.model.reasons import Reason, phrase
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import ExecutorState

_MOST_ASKS = 10
_NEAREST = 3

Asks = dict[Ask, Waiting]


def explain(parts: Parts, run: LiveRun, only: Ask | None = None) -> tuple[Explanation, Asks]:
    """It changes nothing. Starts are as far as is known without a forecast."""
    asks = [only] if only else list(run.asks.values())
    alike: dict[object, list[Ask]] = {}
    for ask in sorted(asks, key=lambda ask: ask.key):
        if ask.indexes:
            alike.setdefault((ask.group.name, ask.group.shape), []).append(ask)
    in_line = [ask for ask in parts.lines.asks() if ask.run.queue is run.queue] if alike else []
    waiting = {
        same[0]: _waiting(parts, same, in_line) for same in list(alike.values())[:_MOST_ASKS]
    }
    pending = sum(e.state is ExecutorState.PENDING for ask in asks for e in ask.executors)
    application = run.record.application
    explanation = Explanation(
        application.name,
        application.queue,
        str(run.record.state),
        list(waiting.values()),
        backing_off=pending - sum(len(ask.indexes) for ask in asks),
        declined=dict(Counter(run.declined).most_common()),
    )
    return explanation, waiting


def _waiting(parts: Parts, same: list[Ask], in_line: list[Ask]) -> Waiting:
    ask, changes = same[0], Changes(parts, same[0])
    wait, gang, claim = parts.obstacles.wait(ask), forming(ask), parts.reservations.claim_of(ask)
    missing: Counter[str] = Counter()
    for member, count in gang.needs() if gang else ():
        missing[member.group.name] += count
    held = ask.promised or [hold.node for hold in (claim.holds if claim else ())]
    return Waiting(
        group=ask.group.name,
        count=sum(len(other.indexes) for other in same),
        waited=parts.journal.now - ask.since,
        summary=wait.summary,
        obstacles=wait.obstacles,
        queue_limit=parts.filters.queue_refusal(ask),
        place=in_line.index(ask) + 1,
        in_line=len(in_line),
        gang_missing=dict(missing),
        nearest=_nearest(parts, ask),
        reserved=sorted({node.name for node in held}),
        suggestions=[Suggestion(c.text, changes.nodes_for(c.group)) for c in changes.best()],
        start=_start(parts, ask),
    )


def _start(parts: Parts, ask: Ask) -> Start:
    filters, now = parts.filters, parts.journal.now
    blocked, gang = filters.blocked(ask) or "", ask.gang
    if NEVER_WITHIN_MAX in blocked or not ask.run.queue.known:
        return Start(f"never, because {filters.queue_refusal(ask) or blocked}", never=True)
    if not filters.eligibility(ask).possible or (gang and not filters.can_ever_form(gang)):
        ruled_out = (
            ask.group.shape.rules.blocked or "none of today's nodes could take it, even empty"
        )
        cause = NEVER_FORMS if filters.eligibility(ask).possible else ruled_out
        return Start(f"never, because {cause}", never=True)
    claim = parts.reservations.claim_of(ask)
    if claim and (met_by := claim.met_by(now)) is not None:
        seconds = max(met_by - now, 0)
        return Start(f"within {show_duration(seconds)}, when its reserved room is free", seconds)
    return Start("unknown: no max_runtime says when what it waits for will end")


def _lacks(ask: Ask, node: NodeState) -> dict[str, int]:
    demand, room = ask.demand, node.room
    free = room.columns()
    free[GPU] = max(room.devices, default=0) if demand.share else room.devices.count(MILLI) * MILLI
    lacks = {
        subject_of(name): amount - max(free.get(name, 0), 0)
        for name, amount in sorted(demand.columns.items(), key=lambda item: item[0] != GPU)
        if name not in (WHOLE_GPUS, GPU_SHARE)
    }
    return {name: amount for name, amount in lacks.items() if amount > 0}


def _nearest(parts: Parts, ask: Ask) -> list[Near]:
    """Those that pass the rules first, then by the share of the ask that they lack."""
    table, eligibility = parts.table, parts.filters.eligibility(ask)
    checks = [c for c in parts.filters.changing_checks(ask) if c.reason is not Reason.QUEUE_LIMIT]
    passing = np.all([eligibility.mask, *(check.passes for check in checks)], axis=0)
    lacking = np.zeros(len(table.rows))
    for name, amount in ask.demand.columns.items():
        if name in table.column:
            lacking += np.clip(1 - table.free[table.column[name]] / amount, 0, 1)
    rows = np.lexsort((lacking, ~passing))[: min(int(passing.sum()), _NEAREST) or _NEAREST]
    nodes = [table.rows[row] for row in rows]
    return [Near(n.name, _lacks(ask, n), _hindrance(parts, ask, n, checks)) for n in nodes]


def _hindrance(parts: Parts, ask: Ask, node: NodeState, checks: list[Check]) -> str | None:
    eligibility = parts.filters.eligibility(ask)
    if not eligibility.mask[node.row]:
        return phrase(*eligibility.causes[int(eligibility.failed[node.row])])
    if failed := next((check for check in checks if not check.passes[node.row]), None):
        return phrase(failed.reason, failed.subject)
    if node.hold and node.hold.claim is not parts.reservations.claim_of(ask):
        return f"reserved for {node.hold.record.application}"
    return None
