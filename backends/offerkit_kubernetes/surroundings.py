"""The objects that pods refer to: owners, PodGroups, priority classes and namespaces."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from offerkit.model.events import ControllerChanged, ControllerRemoved, Event
from offerkit.model.neighbours import Labels
from offerkit.model.runs import RunState
from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.keys import GROUP_APIS
from offerkit_kubernetes.owners import Owner, Reference
from offerkit_kubernetes.pod_groups import GroupName, PodGroup
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.settings import KubernetesSettings

_VERSIONS = {api.group: api.versions for api in GROUP_APIS}


class PriorityClass(NamedTuple):
    value: int
    allow_preemption: str | None


class Surroundings:
    """Each `apply` method returns the keys of what has changed for pods."""

    def __init__(self, settings: KubernetesSettings, pods: dict[str, Pod]) -> None:
        self._pods = pods
        self._owners: dict[str, dict[str, Owner]] = {  # By kind, then by uid.
            owner_kind(path): {} for path in settings.owner_kinds
        }
        self._groups: dict[tuple[str, str], dict[str, PodGroup]] = {}  # By API group and version.
        self.classes: dict[str, PriorityClass] = {}
        self.namespaces: dict[str, Labels] = {}
        self.stale_groups: set[GroupName] = set()  # Their status may have to be written.
        self.events: list[Event] = []

    def watches(self, reference: Reference) -> bool:
        return reference.kind in self._owners

    def owner(self, reference: Reference) -> Owner | None:
        if known := self._owners.get(reference.kind):
            return known.get(reference.uid)
        pod = self._pods.get(reference.uid)  # A LeaderWorkerSet's leader owns its workers.
        return Owner(pod.name, pod.ties.owner) if pod and pod.ties else None

    def pod_group(self, name: GroupName) -> tuple[str, PodGroup] | None:
        """With the newest version of its API that is served."""
        for version in _VERSIONS[name.api]:
            if group := self._groups.get((name.api, version), {}).get("/".join(name[1:])):
                return version, group
        return None

    def _state_of(self, owner: Owner) -> RunState | None:
        """Only the topmost owner's counts."""
        return None if owner.parent and self.watches(owner.parent) else owner.state

    def retell(self) -> list[Event]:
        owners = (each for known in self._owners.values() for each in known.items())
        states = ((uid, self._state_of(owner)) for uid, owner in owners)
        return [ControllerChanged(uid, state) for uid, state in states if state]

    def apply_owners(self, kind: str, owners: dict[str, Any], complete: bool) -> list[Hashable]:
        known, changed = self._owners[kind], list[Hashable]()
        for uid, old in merge(known, owners, complete).items():
            new = known.get(uid)
            state = self._state_of(new) if new else None
            if state or (old and old.state):
                self.events.append(
                    ControllerChanged(uid, state) if state else ControllerRemoved(uid)
                )
            # Pods outlast their owner for a while, and stay what they were.
            if new and not (old and old._replace(state=new.state) == new):
                changed.append(uid)
        return changed

    def apply_pod_groups(
        self, api: str, version: str, groups: dict[str, Any], complete: bool
    ) -> list[Hashable]:
        known, changed = self._groups.setdefault((api, version), {}), list[Hashable]()
        for key, old in merge(known, groups, complete).items():
            self.stale_groups.add(name := GroupName(api, *key.split("/")))
            if not (old and key in known and old.spec == known[key].spec):
                changed.append(name)
        return changed

    def apply_classes(self, classes: dict[str, Any], complete: bool) -> list[Hashable]:
        return [("class", name) for name in merge(self.classes, classes, complete)]

    def apply_namespaces(self, namespaces: dict[str, Any], complete: bool) -> list[Hashable]:
        return [("namespace", name) for name in merge(self.namespaces, namespaces, complete)]


def owner_kind(path: str) -> str:
    """An entry of `owner_kinds`, as a `Reference` has it."""
    group, _, plural = path.split("/")
    return f"{group}/{plural}"
