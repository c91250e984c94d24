"""Applications as the routes show them. They come from the database, never from the loop."""

from collections import Counter
from typing import Any

import msgspec

from offerkit.files.writing import group_document, topology_document
from offerkit.model.device_use import device_names
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Run, RunState
from offerkit.model.shapes import Shape, gpu_of
from offerkit.service.database import Database
from offerkit.service.history import History

Data = dict[str, Any]

HIDDEN = "(hidden)"
_UNREACHABLE = "unreachable: its node is out of touch"

# Each query gives one row per run: every further row would have to win the interpreter's lock
# back from the loop.
_EXECUTORS = "SELECT '[' || coalesce(group_concat(record), '') || ']' FROM executors WHERE run = id"
_STATES = """SELECT json_group_object(state, n) FROM
    (SELECT state, count(*) AS n FROM executors WHERE run = id GROUP BY state)"""


class Statuses:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.history = History(database)

    def _latest(self, extra: str, name: str, run_id: str | None) -> tuple[Run, str]:
        rows = self._database.query(
            f"SELECT record, ({extra}) FROM runs WHERE name = ?1 AND id = coalesce(?2, id) "
            "ORDER BY sequence DESC LIMIT 1",
            name,
            run_id,
        )
        if not rows:
            raise NotFoundError(f"no application is named {quote(name)}")
        return self._database.decode(rows[0][0], Run), rows[0][1]

    def read(self, name: str, run_id: str | None = None) -> tuple[Run, list[Executor]]:
        """The latest run of a name, or the one with that id, and all its executors."""
        run, text = self._latest(_EXECUTORS, name, run_id)
        stored = {(e.group, e.index): e for e in self._database.decode(text, list[Executor])}
        if run.outside:  # Each pod has a record, until it is pruned.
            order = {group: place for place, group in enumerate(run.sizes)}
            return run, sorted(stored.values(), key=lambda e: (order[e.group], e.index))
        places = ((group, index) for group, size in run.sizes.items() for index in range(size))
        return run, [stored.get(place) or Executor(run.id, *place) for place in places]

    def run(self, name: str) -> Run:
        return self._latest("NULL", name, None)[0]

    def brief(self, name: str, run_id: str | None = None) -> Data:
        return _brief(*self._latest(_STATES, name, run_id))

    def page(self, state: RunState | None, before: int | None, limit: int) -> Data:
        """Newest first. `next` is the `before` of the following page."""
        rows = self._database.query(
            f"SELECT sequence, record, ({_STATES}) FROM runs "
            "WHERE sequence < ?1 AND state = coalesce(?2, state) ORDER BY sequence DESC LIMIT ?3",
            2**63 - 1 if before is None else before,
            state and state.value,
            limit + 1,
        )
        briefs = [_brief(self._database.decode(row[1], Run), row[2]) for row in rows[:limit]]
        return {"applications": briefs, "next": rows[limit - 1][0] if len(rows) > limit else None}


def _heading(run: Run) -> Data:
    return {
        "name": run.application.name,
        "id": run.id,
        "owner": run.owner,
        "queue": run.application.queue,
        "state": run.state,
        "priority": run.application.priority,
        "submitted": run.submitted,
        "ended": run.ended,
        "reason": run.reason,
        "unreachable": run.unreachable,
    }


def _brief(run: Run, states: str) -> Data:
    counts = Counter(msgspec.json.decode(states))
    if not run.outside:  # An executor without a record is pending.
        counts[ExecutorState.PENDING.value] += run.size - counts.total()
    return _heading(run) | {"counts": dict(+counts)}


def status(run: Run, executors: list[Executor], show_secrets: bool) -> Data:
    counts = Counter(executor.group for executor in executors if not executor.removed)
    groups, shapes = [], {group.name: group.shape for group in run.application.groups}
    for group in run.application.groups:
        document = group_document(group) | {"count": counts[group.name]}
        if not show_secrets:
            # A command or a backend's block can carry a secret just as `env` can.
            document |= {
                key: HIDDEN for key in ("command", *group.process.blocks) if key in document
            }
            document["env"] = dict.fromkeys(group.process.env, HIDDEN)
        groups.append(document)
    # One that was scaled away before it ever had a place has nothing to show.
    listed = (e for e in executors if e.attempts or e.workload or not e.removed)
    shown = [
        _executor(e, e.workload.group.shape if e.workload else shapes[e.group]) for e in listed
    ]
    whole = {"executors": shown, "groups": groups, "topology": topology_document(run.application)}
    return _heading(run) | whole


def _executor(executor: Executor, shape: Shape) -> Data:
    waiting = executor.state is ExecutorState.PENDING or not executor.attempts
    last = None if waiting else executor.attempts[-1]
    return {
        "group": executor.group,
        "index": executor.index,
        "state": executor.state,
        "unreachable": bool(last and last.unreachable),
        "node": last and last.node,
        "host": last and last.host,
        "gpus": last.gpus if last else (),
        "devices": device_names(last) if last else (),
        "gpu": gpu_of(shape, last.grants) if last else 0,
        "ports": dict(last.ports) if last else {},
        "workload": executor.workload and executor.workload.name,
        "attempts": [_attempt(attempt) for attempt in executor.attempts],
    }


def _attempt(attempt: Attempt) -> Data:
    reason = attempt.reason
    if attempt.state in ON_NODE:
        reason = f"stopping: {attempt.stop.reason}" if attempt.stop else reason
        reason = "; ".join(filter(None, [_UNREACHABLE * attempt.unreachable, reason])) or None
    return {
        "number": attempt.number,
        "node": attempt.node,
        "start": attempt.start,
        "end": attempt.end,
        "state": attempt.state,
        "exit_code": attempt.exit_code,
        "reason": reason,
        "backend_id": attempt.backend_id,
    }
