"""The devices that an outside pod needs or has, by its claims and its extended resources."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.model.devices import MAX_GRANTS, DeviceClaim, DeviceRequest, Grant
from offerkit.model.errors import quote
from offerkit.model.outside import Workload
from offerkit.model.pod_rules import excess
from offerkit.model.resources import GPU
from offerkit.model.selectors import Term
from offerkit.model.shapes import Shape, make_shape
from offerkit_kubernetes.dra.asked import Asked, UnmeetableError, Way, checked, read_asked
from offerkit_kubernetes.dra.census import Bounds, together
from offerkit_kubernetes.dra.claims import CLASS_PREFIX, EXTENDED_RESOURCES, core_name
from offerkit_kubernetes.dra.inventory import ROOM, SETUP, Inventory, extended_names
from offerkit_kubernetes.dra.ledger import Ledger
from offerkit_kubernetes.dra.matching import MOST_SELECTIONS
from offerkit_kubernetes.dra.pools import INVALID
from offerkit_kubernetes.dra.standing import MOST_CONSUMERS, Burden, Standing, Standings
from offerkit_kubernetes.gangs import blocked
from offerkit_kubernetes.pods import Pod


class Need(NamedTuple):
    workload: Workload
    keys: Sequence[Hashable] = ()  # That it rests on.
    grants: tuple[Grant, ...] = ()
    unjudged: bool = False  # It cannot be told of until some selection has been judged.
    lacks_claim: bool = False  # That is usual for a moment, when a pod is new.


class _HeldError(UnmeetableError):
    """Someone else's doing can mend it, so the pod's gang waits for another member."""


@lru_cache(4096)
def _one_copy(shape: Shape) -> Shape:
    return shape


def _with_shape(workload: Workload, shape: Shape) -> Workload:
    return replace(workload, group=replace(workload.group, shape=_one_copy(shape)))


class _Reading:
    """One reading of one pod that waits."""

    def __init__(
        self, pod: Pod, workload: Workload, inventory: Inventory, standings: Standings
    ) -> None:
        self._pod, self._workload = pod, workload
        self._inventory, self._standings = inventory, standings
        self._claims: list[DeviceClaim] = []
        self._terms: list[tuple[Term, ...]] = []
        self._joins: list[str] = []
        self._bounds: list[Bounds] = []
        self._unservable: list[str] = []
        self._has_gpus = self._unjudged = self._lacks_claim = False
        self._keys: list[Hashable] = []
        self._what = ""  # The part of the pod that is being read.
        self.burdens: set[Burden] = set()

    def need(self, resources: list[str], implicit: dict[str, int]) -> Need:
        workload = self._workload
        try:
            self._read(resources, implicit)
            workload = self._completed()
        except UnmeetableError as error:
            cause, self._unjudged, self.burdens = f"{self._what} {error}", False, set()
            held = replace(workload, held=workload.held or cause)
            workload = held if isinstance(error, _HeldError) else blocked(workload, cause)
        if self._inventory.opening and self._inventory.matcher.subjects:
            # A stored pod that was told with a passing shape would lose its reservation.
            self._keys.append(SETUP)
            self._unjudged = True
        return Need(workload, self._keys, (), self._unjudged, self._lacks_claim)

    def _read(self, resources: list[str], implicit: dict[str, int]) -> None:
        for resource in resources:
            self._what = f"its {resource}"
            self._resource(resource)
        if self._pod.resource_claims or implicit:
            self._what = "it needs devices through DRA, and"
            self._keys.append(SETUP)
            if trouble := self._inventory.trouble:
                raise UnmeetableError(trouble)
        seen = set()
        for local, name, from_template in self._pod.resource_claims:
            self._what = f"its claim {name or local}"
            if name not in seen:
                seen.add(name)
                self._claim(local, name, from_template)
        if implicit:
            self._what = f"its {', '.join(implicit)}"
            self._add(EXTENDED_RESOURCES, _asked_by(implicit), shared=False)

    def _resource(self, resource: str) -> None:
        inventory, name = self._inventory, core_name(resource)
        self._keys.append(("resource", resource))
        if resource not in inventory.serving:
            self._keys += [("selection", GPU)] if name == GPU else []
            self._unservable += [GPU] if name == GPU and GPU in inventory.census else []
        elif not inventory.advertised[resource]:  # Otherwise a device plugin can serve it.
            self._keys.append(SETUP)
            if inventory.trouble:
                raise UnmeetableError(f"is served only by DRA, and {inventory.trouble}")
            way = Way(DeviceRequest(name, ""), inventory.serving[resource], ())
            self._check_listed([self._request(way, errors_count=False)])

    def _claim(self, local: str, name: str | None, from_template: bool) -> None:
        self._keys += [("standing", name)] if name else []
        standing = self._standings.of(name) if name else None
        if not (name and standing and (claim := standing.claim)):
            self._lacks_claim = True
            raise _HeldError("does not exist" if name else "has yet to be made from its template")
        if claim.deleting:
            raise _HeldError("is being deleted")
        if from_template and claim.owner != self._pod.uid:
            raise _HeldError("was not made for it")
        if claim.unusable:
            raise UnmeetableError(claim.unusable)
        if claim.reserved_for and self._pod.uid not in claim.reserved_for:
            raise _HeldError(f"has {MOST_CONSUMERS} consumers, the most that a claim can have")
        if claim.allocated:
            self._terms += claim.node_terms
            self._joins.append(name)
            self._charge(name, standing, standing.worth)
        elif standing.shared:
            self._charge(name, standing, self._add(name, read_asked(claim.devices), True).most)
        else:
            self._add(local, read_asked(claim.devices), shared=False)

    def _charge(self, name: str, standing: Standing, most: int) -> None:
        """For a claim whose devices the pod may not be the one to take."""
        self._has_gpus |= most > 0
        if standing.in_use or not most:
            return
        if standing.shared and self._workload.gang and not self._workload.held:
            self._keys.append(burden := (name, self._workload.gang))
            if not self._standings.falls_to(burden, self._pod):
                return
            self.burdens.add(burden)
        self._bounds.append(Bounds(most=most))

    def _add(self, name: str, asked: Asked, shared: bool) -> Bounds:
        requests = tuple(tuple(map(self._request, ways)) for ways in asked.requests)
        for alternatives in requests:
            self._check_listed(alternatives)
        self._claims.append(DeviceClaim(name, requests, asked.constraints, shared))
        bounds = self._inventory.census.bounds(requests)
        self._has_gpus |= bounds.most > 0
        self._bounds += [] if shared else [bounds]
        return bounds

    def _request(self, way: Way, errors_count: bool = True) -> DeviceRequest:
        matcher = self._inventory.matcher
        if not (device_class := self._inventory.classes.get(way.class_name)):
            raise _HeldError(f"names the DeviceClass {quote(way.class_name)}, which does not exist")
        if not matcher.has_room_for(expressions := device_class.expressions + way.expressions):
            self._keys.append(ROOM)
            raise _HeldError(f"has new selectors, and {MOST_SELECTIONS} different ones are in use")
        selection = matcher.want(expressions)
        self._keys.append(("selection", selection.name))
        if selection.trouble and (errors_count or selection.spent):
            raise UnmeetableError(f"has selectors that {selection.trouble}")
        self._unjudged |= not selection.ready
        return replace(way.request, selection=selection.name)

    def _check_listed(self, alternatives: Sequence[DeviceRequest]) -> None:
        if self._unjudged:
            return
        inventory, causes = self._inventory, list[str]()
        for request in alternatives:
            causes += (found := inventory.left_out(request.selection))
            if request.count is None and (others := [c for c in found if c != INVALID]):
                raise UnmeetableError(
                    f"asks for all its devices, and offerkit cannot allocate those that {others[0]}"
                )
        if causes and not any(map(inventory.census.of_request, alternatives)):
            raise UnmeetableError(
                f"can be met only by devices that {causes[0]}, which offerkit cannot allocate"
            )

    def _completed(self) -> Workload:
        shape, bounds, self._what = self._workload.group.shape, together(self._bounds), "it"
        if not (self._claims or self._terms or self._unservable or self._has_gpus):
            return self._workload
        amounts = dict(shape.resources)
        if self._has_gpus and GPU in amounts:
            raise UnmeetableError("asks for GPUs both by limit and by claim; use one or the other")
        rules = replace(
            shape.rules,
            node_terms=(*shape.rules.node_terms, *self._terms),
            claims=tuple(self._claims),
            claimed_gpu=bounds.most,
            joins=tuple(self._joins),
            unservable=tuple(self._unservable),
        )
        shape = make_shape({GPU: bounds.least} | amounts, rules=rules)
        if cause := excess(shape):
            raise UnmeetableError(f"has claims with which {cause}")
        return _with_shape(self._workload, shape)


def _asked_by(implicit: dict[str, int]) -> Asked:
    counts = ((name, min(count, MAX_GRANTS + 1)) for name, count in implicit.items())
    ways = (Way(DeviceRequest(n, "", c), n.removeprefix(CLASS_PREFIX), ()) for n, c in counts)
    return checked(Asked(tuple((way,) for way in ways)))


class Needs:
    def __init__(self, inventory: Inventory, ledger: Ledger) -> None:
        self._inventory = inventory
        self._ledger = ledger
        self.standings = Standings(ledger)

    def of(self, pod: Pod, workload: Workload) -> Need:
        shape = workload.group.shape
        if implicit := {n: count for n, count in shape.resources if n.startswith(CLASS_PREFIX)}:
            rest = tuple(item for item in shape.resources if item[0] not in implicit)
            workload = _with_shape(workload, shape := replace(shape, resources=rest))
        if pod.node or shape.rules.blocked:
            self.forget(pod.uid)
            grants, keys = self._ledger.grants_of(pod) if pod.node else ((), [])
            return Need(workload, keys, grants)
        resources = extended_names(shape.resources, shape.rules.gpu_vendor)
        if not (resources or implicit or pod.resource_claims):
            return Need(workload)
        reading = _Reading(pod, workload, self._inventory, self.standings)
        need = reading.need(resources, implicit)
        self.standings.bear(pod, reading.burdens)
        return need

    def forget(self, uid: str) -> None:
        """Takes a pod that no longer waits."""
        self.standings.relieve(uid)
