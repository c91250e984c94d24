"""Volume claims, volumes and storage classes, as the nodes where each claim can be used."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from offerkit.model.events import Event, Spare, VolumeChanged, VolumeRemoved
from offerkit.model.nodes import Node
from offerkit.model.selectors import NODE_NAME, Requirement, Term
from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.storage import Claim, StorageClass, Traits, Volume, reaches

_ONE_POD = "ReadWriteOncePod"


class Volumes:
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.may_bind = True  # Until a write of a volume is forbidden.
        self._available: dict[str, dict[str, Spare]] = {}  # By class, then by name.
        self._kept_for: dict[str, set[str]] = {}  # The volumes that name each claim.
        self._chosen: dict[str, str] = {}  # The volume that a launch is about to give each claim.
        self._spares: dict[tuple[Traits, Term], tuple[Spare, ...]] = {}  # Like claims share them.
        self._users: dict[str, set[str]] = {}
        self._told: dict[str, VolumeChanged] = {}
        self._changed: set[str] = set()

    def apply_claims(self, claims: dict[str, Any], complete: bool) -> Collection[str]:
        """Returns their names."""
        self._changed.update(names := merge(self.claims, claims, complete))
        return names

    def apply_volumes(self, volumes: dict[str, Any], complete: bool) -> None:
        earlier, classes = merge(self.volumes, volumes, complete), set[str]()
        for name, old in earlier.items():
            if old and old.available:
                classes.add(old.traits.storage_class)
                del self._available[old.traits.storage_class][name]
            if old and old.claim:
                self._changed.add(claim := old.claim[0])
                self._kept_for[claim].remove(name)
                if not self._kept_for[claim]:
                    del self._kept_for[claim]
            new = self.volumes.get(name)
            if new and new.available:
                classes.add(storage := new.traits.storage_class)
                self._available.setdefault(storage, {})[name] = Spare(name, new.node_terms)
            if new and new.claim:
                self._changed.add(new.claim[0])
                self._kept_for.setdefault(new.claim[0], set()).add(name)
        self._follow(classes, earlier)

    def apply_classes(self, classes: dict[str, Any], complete: bool) -> None:
        self._follow(merge(self.classes, classes, complete))

    def _follow(self, classes: Collection[str], volumes: Collection[str] = ()) -> None:
        """Has the claims described anew that these bear on."""
        if classes:
            self._spares.clear()
        self._changed.update(
            name
            for name, claim in self.claims.items()
            if claim.named_volume in volumes
            or (claim.traits.storage_class in classes and claim.volume not in self.volumes)
        )

    def allow_binding(self, allowed: bool) -> None:
        self.may_bind = allowed
        self._follow(self.classes)

    def use(self, names: tuple[str, ...], user: str, using: bool) -> None:
        for name in names:
            users = self._users.setdefault(name, set())
            users.add(user) if using else users.discard(user)
            if not users:
                self._users.pop(name)
            self._changed.add(name)

    # Existing volumes, for claims that wait for their pod

    def volume_for(self, name: str) -> str | None:
        """The volume that a claim has, or that is on its way to it."""
        claim = self.claims[name]
        if claim.named_volume:
            return claim.named_volume
        for key in sorted(self._kept_for.get(name, ())):
            volume = self.volumes[key]
            ours = volume.claim in ((name, ""), (name, claim.uid))
            if ours and volume.traits.could_hold(claim.traits):
                return key
        chosen = self.volumes.get(self._chosen.get(name, ""))
        return self._chosen[name] if chosen and chosen.available else None

    def _spares_for(self, claim: Claim) -> tuple[Spare, ...]:
        """Smallest first."""
        if (key := (claim.traits, claim.selector)) not in self._spares:
            free, chosen = self._available.get(key[0].storage_class, {}), {*self._chosen.values()}
            names = [name for name in free if name not in chosen and self.volumes[name].suits(*key)]
            names.sort(key=lambda name: (self.volumes[name].traits.size, name))
            self._spares[key] = tuple(free[name] for name in names)
        return self._spares[key]

    def match(self, names: Iterable[str], node: Node) -> dict[str, str | None]:
        """For each claim that has none on its way, a volume in the node's reach, if any."""
        found: dict[str, str | None] = {}
        claims = {name: self.claims[name] for name in names if not self.volume_for(name)}
        for name in sorted(claims, key=lambda name: (len(self._spares_for(claims[name])), name)):
            spares = () if claims[name].selected_node else self._spares_for(claims[name])
            left = (each for each in spares if each.name not in found.values())
            found[name] = next((s.name for s in left if reaches(s.node_terms, node)), None)
        return found

    def keep(self, chosen: dict[str, str], keeping: bool) -> None:
        """Keeps each claim's volume from other claims, or lets it go."""
        for name, volume in chosen.items():
            if keeping:
                self._chosen[name] = volume
            elif self._chosen.get(name) == volume:
                del self._chosen[name]
        if chosen:
            self._follow(self.classes)

    def can_provision(self, name: str, node: Node) -> bool:
        claim = self.claims[name]
        storage = self.classes[claim.traits.storage_class]
        if claim.selected_node:
            return claim.selected_node == node.name
        return bool(storage.driver) and reaches(storage.node_terms, node)

    # What the core is told

    def attachment(self, name: str) -> tuple[str, str]:
        """The driver and the handle. A volume that has yet to be made goes by its claim's name."""
        if (claim := self.claims.get(name)) is None:
            return "", ""
        if volume := self.volumes.get(self.volume_for(name) or ""):
            return volume.attachment
        storage = self.classes.get(claim.traits.storage_class)
        return (storage.driver, name) if storage and storage.driver else ("", "")

    def describe(self, name: str, user: str | None = None) -> VolumeChanged:
        """One that no new pod may use still takes up an attachment where it is."""
        driver, handle = self.attachment(name)
        volume = replace(self._reach(name, user), driver=driver, handle=handle)
        claim = self.claims.get(name)
        return replace(volume, one_user=claim is not None and _ONE_POD in claim.traits.access_modes)

    def _reach(self, name: str, user: str | None) -> VolumeChanged:
        claim = self.claims.get(name)
        if claim is None or claim.trouble:
            return VolumeChanged(name, blocked=claim.trouble if claim else "does not exist")
        one_pod = _ONE_POD in claim.traits.access_modes
        if one_pod and self._users.get(name, set()) - {user}:
            return VolumeChanged(name, blocked="is ReadWriteOncePod, and another pod uses it")
        storage = self.classes.get(claim.traits.storage_class)
        if not (claim.volume or (storage and storage.waits_for_pod)):
            return VolumeChanged(name, blocked="is not bound yet")
        if volume := self.volumes.get(self.volume_for(name) or ""):
            return VolumeChanged(name, volume.node_terms)
        if claim.volume or storage is None:
            return VolumeChanged(name, blocked="has no volume")
        return self._reach_of_unbound(name, claim, storage)

    def _reach_of_unbound(self, name: str, claim: Claim, storage: StorageClass) -> VolumeChanged:
        spares = () if claim.selected_node else self._spares_for(claim)
        if spares and not self.may_bind:
            cause = "matches an existing volume, and offerkit may not patch persistentvolumes"
            return VolumeChanged(name, blocked=cause)
        if not storage.driver:
            cause = "matches no available volume, and its class has no provisioner"
            return VolumeChanged(name, blocked=None if spares else cause, spares=spares)
        if claim.selected_node:
            pinned = Requirement(NODE_NAME, "In", (claim.selected_node,), on_name=True)
            return VolumeChanged(name, (((pinned,),),))
        if spares and storage.node_terms:
            return VolumeChanged(name, spares=(*spares, Spare("", storage.node_terms)))
        return VolumeChanged(name, storage.node_terms)

    def retell(self) -> list[Event]:
        return list(self._told.values())

    def events(self) -> list[Event]:
        events: list[Event] = []
        names, self._changed = self._changed, set()
        for name in sorted(names):
            if name not in self.claims:
                if self._told.pop(name, None):
                    events.append(VolumeRemoved(name))
            elif (volume := self.describe(name)) != self._told.get(name):
                self._told[name] = volume
                events.append(volume)
        return events
