"""The fake cluster with other people's pods, reported as the Kubernetes backend reports them."""

from offerkit.model.applications import Group, Process
from offerkit.model.commands import Kill
from offerkit.model.events import OccupantChanged, OccupantRemoved, WorkloadSeen, WorkloadWithdrawn
from offerkit.model.neighbours import HostPort, Identity, Nearby, Presence, Selector, Spread
from offerkit.model.outside import Workload
from offerkit.model.selectors import exact_term
from offerkit.model.shapes import Rules, make_shape
from offerkit_fake.cluster import FakeCluster
from offerkit_fake.machine import Task

GROUP_FIELDS = ("leader", "max_runtime", "grace_period", "preemptible", "may_preempt")


def near(key, **labels):
    return Nearby(Selector(exact_term(labels)), key)


def spread(key, **labels):
    return Spread(near(key, **labels), 1)


def host_port(port):
    return {"host_ports": (HostPort(port),)}


def shape(cpu=1, gpu=0, **rules):
    return make_shape({"cpu": cpu * 1000, "gpu": gpu * 1000}, rules=Rules(**rules))


def declared(name, size, **needs):
    return Group(name, shape(**needs), count=size, min=size)


def pod(name, application=None, group="pod", labels=None, namespace="default", **fields):
    """The fields that are not a workload's or a group's are its shape's."""
    own = {key: fields.pop(key) for key in Workload.__struct_fields__ if key in fields}
    of_group = {key: fields.pop(key) for key in GROUP_FIELDS if key in fields}
    process = Process(runs_for=fields.pop("runs_for", None))
    made = Group(group, shape(**fields), retries=0, process=process, **of_group)
    identity = Identity(namespace, tuple(sorted((labels or {}).items())))
    return Workload(name, f"{namespace}/{name}", application or name, made, identity, **own)


def presence(workload):
    rules = workload.group.shape.rules
    return Presence(
        workload.identity,
        rules.anti_affinity,
        rules.host_ports,
        False,
        rules.pod_preferences,
        rules.volumes,
    )


class PodCluster(FakeCluster):
    def __init__(self, *arguments):
        self.pods = {}  # By id, while they exist.
        self.bound = {}  # Each one's attempt.
        super().__init__(*arguments)

    def report(self, *events):
        self._events += events

    def create(self, *workloads):
        for workload in workloads:
            self.pods[workload.id] = workload
            self.report(WorkloadSeen(workload))

    def create_bound(self, workload, node):
        """A pod that got its node from someone else. Only CPUs, and only if they are free."""
        task = Task(f"{workload.id}.bound", node, dict(workload.group.shape.resources))
        if not self.machines[node].refusal(task):
            self.pods[workload.id], task.workload = workload, workload.id
            self._begin(task, workload.group.process, self.now)

    def delete(self, name):
        if name in self.bound:
            self.apply([Kill(self.bound[name], 0)], self.now)
        elif self.pods.pop(name, None):
            self.report(WorkloadWithdrawn(name))

    def node_of(self, name):
        return self.tasks[self.bound[name]].node if name in self.bound else None

    def connect(self, workloads=frozenset()):
        super().connect(workloads | frozenset(self.pods))

    def run(self, task):
        super().run(task)
        if workload := self.pods.get(task.workload):
            self.bound[workload.id] = task.id
            occupant = OccupantChanged(task.id, task.node, presence(workload))
            self.report(occupant, WorkloadSeen(workload, task.id, task.node, task.grants))

    def end(self, attempt, *outcome):
        if attempt in self.tasks:
            self._forget(self.tasks[attempt])
        elif attempt in self.pods:
            self.delete(attempt)
            return
        super().end(attempt, *outcome)

    def lose_node(self, name, downtime=None):
        for task in [task for task in self.tasks.values() if task.node == name]:
            if self._forget(task):
                self.report(WorkloadWithdrawn(task.workload))
        super().lose_node(name, downtime)

    def _forget(self, task):
        if self.bound.pop(task.workload, None):
            self.report(OccupantRemoved(task.id))
            return self.pods.pop(task.workload)
        return None
