"""A job history as applications, for one cluster and one set of settings."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from offerkit.core.scheduler import Core
from offerkit.files.jobs import Job, JobHistory
from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.source import FilePath, mistake
from offerkit.model.applications import MAX_EXECUTORS, Application, Group, Process
from offerkit.model.capabilities import Capabilities
from offerkit.model.explanations import counted
from offerkit.model.neighbours import Nearby, Selector
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.resources import CPU, GPU, MEMORY
from offerkit.model.selectors import Requirement
from offerkit.model.settings import Settings
from offerkit.model.shapes import Rules, Shape, make_shape
from offerkit.simulation.accounts import assign_queues
from offerkit.simulation.layout import Layout, Room, Share

GROUP = "job"
_LABEL = "job"

_RENAMED = "Named ID#2, ID#3 and so on, since an earlier job has the id: {}."
_OVERRAN = "Ran past the time limit, which was raised to the duration: {}."
_CAPPED = "Lowered to the queue's max_priority: {}."
_TOO_LARGE = "Too large for this cluster: {}."
_NO_CPU = "CPUs are not counted, since no node lists any: {}."
_NO_MEMORY = "Memory is not counted, since no node lists any: {}."


class Replay:
    """Jobs keep the ids of the file as their names, since no backend has to spell them."""

    def __init__(
        self, path: FilePath, history: JobHistory, nodes: Sequence[Node], settings: Settings
    ) -> None:
        self._history = history
        self._layout = Layout(nodes)
        self._shapes: dict[tuple[Room, bool], Shape] = {}
        self._fits: dict[tuple[Share, ...], bool] = {}
        self._changed: Counter[str] = Counter()  # Jobs, by the note that says how.
        self._ids = {job.id for job in history.jobs}
        self._names: dict[str, list[str]] = {}
        accounts = Counter(job.queue for job in history.jobs)
        self._queues, self.settings, self._queue_notes = assign_queues(accounts, settings)
        self._view = Core(self.settings, Capabilities()).view
        self.applications: list[Application] = []
        executors = 0
        for job in history.jobs:
            self.applications.append(application := self._application(job))
            executors += (size := sum(group.count for group in application.groups))
            if size > MAX_EXECUTORS:
                raise mistake(path, job.line, f"the job would take over {MAX_EXECUTORS:,} nodes")
            if executors > MAX_WORKLOAD_EXECUTORS:
                cause = f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} executors"
                raise mistake(path, job.line, cause)

    def names_for(self, job_id: str) -> list[str]:
        """The applications that an id of the file became. `12+1` is a part of `12`."""
        leader, _, offset = job_id.rpartition("+")
        return self._names.get(job_id) or self._names.get(leader if offset.isdigit() else "", [])

    def was_skipped(self, job_id: str) -> bool:
        return job_id in self._history.never_started

    def summary(self) -> dict[str, Any]:
        history = self._history
        return {
            "format": history.format,
            "jobs": len(history.jobs),
            "skipped": history.never_started.total(),
        }

    def notes(self) -> list[str]:
        """All that was not taken as the file has it."""
        skipped, notes = self._history.never_started, []
        if skipped:
            rows = f", under {counted(len(skipped), 'id')}," * (len(skipped) < skipped.total())
            notes.append(f"Skipped {counted(skipped.total(), 'job')}{rows} that never started.")
        changes = (note.format(counted(n, "job")) for note, n in self._changed.items() if n)
        return [*notes, *self._history.notes, *self._queue_notes, *changes]

    def _name(self, job_id: str) -> str:
        names = self._names.setdefault(job_id, [])
        name = f"{job_id}#{len(names) + 1}" if names else job_id
        if names:
            self._changed[_RENAMED] += 1
            while name in self._ids:
                name += "#"
            self._ids.add(name)
        names.append(name)
        return name

    def _application(self, job: Job) -> Application:
        name, queue, priority = self._name(job.id), self._queues[job.queue], job.priority
        most = self._view.queue_settings(queue).max_priority
        if most is not None and priority > most:
            priority = most
            self._changed[_CAPPED] += 1
        layout = self._layout
        shares = [(part, share) for part in job.parts for share in layout.shares(part)]
        is_gang = len(shares) > 1 or shares[0][1].executors > 1
        labels = {_LABEL: name} if len(shares) > 1 else {}
        groups = tuple(
            Group(
                f"{GROUP}-{place}" if labels else GROUP,
                _apart(share.each, name) if labels else self._shape(share.each, is_gang),
                share.executors,
                min=share.executors * is_gang,
                # A job runs for its recorded duration, however it ended.
                max_runtime=part.time_limit and max(part.time_limit, part.duration),
                grace_period=0.0,
                process=Process(runs_for=part.duration),
            )
            for place, (part, share) in enumerate(shares)
        )
        self._note(job, tuple(share for _, share in shares))
        return Application(name, groups, queue, priority, labels, submit_at=job.submitted)

    def _note(self, job: Job, shares: tuple[Share, ...]) -> None:
        layout, changed, parts = self._layout, self._changed, job.parts
        if shares not in self._fits:
            self._fits[shares] = all(layout.nodes_for(s.each) >= s.executors for s in shares)
        changed[_TOO_LARGE] += not self._fits[shares]
        changed[_OVERRAN] += any(p.time_limit and p.duration > p.time_limit for p in parts)
        changed[_NO_CPU] += not layout.has_cpu and any(part.cpu for part in parts)
        changed[_NO_MEMORY] += not layout.has_memory and any(part.memory for part in parts)

    def _shape(self, each: Room, is_gang: bool) -> Shape:
        if (each, is_gang) not in self._shapes:
            # The rule costs time, so it is left out where the size does its work.
            capped = is_gang and self._layout.could_share_a_node(each)
            rules = Rules(max_per_node=1 if capped else None)
            self._shapes[each, is_gang] = make_shape(_amounts(each), rules=rules)
        return self._shapes[each, is_gang]


def _amounts(each: Room) -> dict[str, int]:
    return {GPU: each.gpu, CPU: each.cpu, MEMORY: each.memory}


def _apart(each: Room, name: str) -> Shape:
    """Keeps all of a job's groups off each other's nodes; `max_per_node` counts only one."""
    own = Nearby(Selector((Requirement(_LABEL, "In", (name,)),)), HOSTNAME_LABEL)
    return make_shape(_amounts(each), rules=Rules(anti_affinity=(own,)))
