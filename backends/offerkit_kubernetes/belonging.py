"""Which application, queue, gang and domain a pod belongs to, by it and what it refers to."""

import re
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from offerkit.model.applications import DEFAULT_QUEUE, MAX_EXECUTORS
from offerkit.model.errors import quote
from offerkit.model.events import MemberFinished
from offerkit.model.outside import SYSTEM_CRITICAL, Workload
from offerkit.model.resources import GPU
from offerkit.model.shapes import Topology
from offerkit_kubernetes import keys
from offerkit_kubernetes.gangs import blocked, read_size
from offerkit_kubernetes.owners import Owner, Reference
from offerkit_kubernetes.pod_groups import GroupSpec, as_label, network_topology
from offerkit_kubernetes.pods import Pod, Ties
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.surroundings import PriorityClass, Surroundings
from offerkit_kubernetes.workloads import as_name

_MOST_OWNERS = 8  # Anyone can make a ring of them.
_LONGEST_QUEUE = 1024
_REPLICA_SETS = "apps/replicasets"
_NO_GROUP = GroupSpec()


class Belonging:
    """One reading of one outside pod."""

    def __init__(
        self, pod: Pod, ties: Ties, around: Surroundings, settings: KubernetesSettings
    ) -> None:
        self._pod, self._ties, self._around, self._settings = pod, ties, around, settings
        self.read: list[Hashable] = []  # The keys of the objects that it rests on.
        self.lacks_object = False  # Its PodGroup, or an owner of a kind that is watched.
        self._owners = self._find_owners(ties.owner)  # From its own upwards.
        self._marks = [ties.marks, *(owner.marks for _, owner in self._owners)]
        self._group = _NO_GROUP
        if pod.pod_group and not ties.gang:
            self.read.append(pod.pod_group)
            found = around.pod_group(pod.pod_group)
            self._group = found[1].spec if found else _NO_GROUP
            self.lacks_object |= not found

    def _find_owners(self, reference: Reference | None) -> list[tuple[str, Owner]]:
        owners: list[tuple[str, Owner]] = []
        while reference and len(owners) < _MOST_OWNERS:
            self.read.append(reference.uid)
            if (owner := self._around.owner(reference)) is None:
                self.lacks_object = self._around.watches(reference)
                break
            owners.append((reference.uid, owner))
            reference = owner.parent
        return owners

    def _find(self, wanted: Sequence[keys.Key]) -> str | None:
        """On the pod, or else on the nearest owner."""
        return next(filter(None, (marks.find(wanted) for marks in self._marks)), None)

    def _class(self, name: str | None) -> PriorityClass | None:
        if name:
            self.read.append(("class", name))
        return self._around.classes.get(name or "")

    def _owners_gang(self) -> str | int | None:
        """The size of the gang that its owner's pods are, if they are one."""
        if size := self._find(keys.OWNER_GANG_KEYS):
            return size
        # A domain that was chosen for a Job's first pod might not hold the rest.
        at_once = self._owners[0][1].at_once if self._owners else None
        return min(at_once, MAX_EXECUTORS) if at_once and self._marked_topology() else None

    def _gang(self) -> str | None:
        pod, ties = self._pod, self._ties
        if ties.gang or pod.pod_group:
            return ties.gang or (pod.pod_group.name if pod.pod_group else None)
        if not (ties.owner and self._owners_gang()):
            return None
        # In a rollout, the new ReplicaSet's first pods must be able to join the old one's.
        rolls = ties.owner.kind == _REPLICA_SETS and self._owners and self._owners[0][1].parent
        owner = rolls or ties.owner
        return f"{owner.name}-{owner.uid}"

    def finished_member(self) -> MemberFinished | None:
        """What a pod that has succeeded still means to its gang."""
        gang, pod, owner = self._gang(), self._pod, self._ties.owner
        return (
            MemberFinished(pod.uid, pod.namespace, gang, owner.uid if owner else "")
            if gang
            else None
        )

    def _application(self, gang: str | None) -> str:
        owner, version = self._ties.owner, self._ties.template_hash
        # A gang that is named after one ReplicaSet says less than its Deployment.
        if gang and not (owner and any(uid in gang for uid in (owner.uid, *dict(self._owners)))):
            return gang
        if owner is None:
            return self._pod.name
        name = self._owners[-1][1].name if self._owners else owner.name
        return name.removesuffix(f"-{version}") if version else name

    def _queue(self) -> str | None:
        wanted = self._settings.queue_keys
        queue = self._ties.marks.find(wanted) or self._group.queue
        if not queue and self._owners:
            queue = self._find([key for key in wanted if key.is_qualified])
        # YuniKorn's queues all lie under `root`.
        return queue and re.sub(r"(?i)^root\.", "", queue)[:_LONGEST_QUEUE]

    def _marked_topology(self) -> tuple[Topology, keys.Key | None] | None:
        for each in keys.TOPOLOGY_KEYS:
            required, preferred = self._find(each.required), self._find(each.preferred)
            if required or preferred:
                return Topology(as_label(required), as_label(preferred)), each.pod_set
        mode, tier = self._find([keys.TIER_MODE]), self._find([keys.TIER_KEY])
        if tier and not re.fullmatch(r"[0-9]{1,6}", tier.strip()):
            return Topology(f"{keys.TIER_KEY.annotation}={tier[:20]}"), None  # No node has it.
        topology = network_topology(mode, int(tier) if tier else None, None)
        return (topology, None) if topology else None

    def _topology(self, workload: Workload, gang: str | None) -> Topology | None:
        """With the scope of the pods that are to share a domain."""
        if self._group.topology:
            return replace(self._group.topology, scope=gang or "")
        if not any(map(any, self._marks)) or (marked := self._marked_topology()) is None:
            return None
        (topology, pod_set), owner = marked, self._ties.owner
        named = self._ties.gang or self._pod.pod_group
        scope = (gang if named else self._ties.marks.find(keys.REPLICA_KEYS)) or ""
        if pod_set and owner and owner.kind == _REPLICA_SETS and not gang:
            scope = workload.id  # To Kueue, each pod of a Deployment is a workload of its own.
        elif pod_set:
            scope += f"/{self._find([pod_set]) or workload.group.name}"
        return replace(topology, scope=scope)

    def _with_gang(self, workload: Workload, gang: str) -> Workload:
        group = self._group
        if self._pod.pod_group:
            held = group.trouble and f"its PodGroup {quote(gang)} {group.trouble}"
            workload = replace(workload, held=workload.held or held, min_resources=group.total)
            return replace(workload, gang=gang, gang_min=group.minimum)
        try:
            return replace(workload, gang=gang, gang_min=read_size(self._owners_gang()))
        except ValueError as error:
            return blocked(workload, f"the size of its owner's gang cannot be read: {error}")

    def workload(self, workload: Workload) -> Workload:
        """Completes what `read_workload` gave."""
        gang = None if workload.declares else self._gang()
        if gang and not self._ties.gang:
            workload = self._with_gang(workload, gang)
        group, priority = workload.group, workload.priority
        own = self._class(self._ties.priority_class)
        shared = None if self._ties.priority_class else self._class(self._group.priority_class)
        if shared and shared.value < SYSTEM_CRITICAL:  # A quota guards those on pods only.
            own, priority = shared, shared.value
        word = self._ties.marks.find(keys.PREEMPTION_KEYS) or (own and own.allow_preemption)
        if word in keys.NOT_PREEMPTIBLE:
            group = replace(group, preemptible=False)
        changes: dict[str, object] = {"topology": self._topology(workload, gang)}
        if self._group.gpu_vendor and GPU not in dict(group.shape.resources):
            changes["gpu_vendor"] = self._group.gpu_vendor  # For the stand-ins that it leads.
        if any(changes.values()):
            rules = replace(group.shape.rules, **changes)
            group = replace(group, shape=replace(group.shape, rules=rules))
        queue = self._queue()
        return replace(
            workload,
            application=workload.application or as_name(self._application(gang)),
            group=group,
            queue=queue or DEFAULT_QUEUE,
            names_queue=bool(queue),
            priority=priority,
            controller=self._owners[-1][0] if self._owners else "",
        )
