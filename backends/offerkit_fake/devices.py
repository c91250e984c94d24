"""Who has the devices that one node lists. Its arithmetic is its own, as the machine's is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from offerkit.model.devices import Device, DeviceRequest, Grant, Holding
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI
from offerkit.model.shapes import Shape


class Devices:
    def __init__(self, node: Node) -> None:
        self.holdings: dict[str, Holding] = {}
        self.follow(node)

    @property
    def held(self) -> tuple[Holding, ...]:
        return tuple(self.holdings.values())

    def follow(self, node: Node) -> None:
        """Takes the node's devices as they are now. Holdings outlive their devices."""
        self._listed = {device.id: device for device in node.devices}
        self._counters = dict(node.counters)
        selections = {name for device in node.devices for name in device.selections}
        self.served = selections & node.resources.keys()

    def mismatch(self, shape: Shape, grants: Sequence[Grant]) -> str | None:
        """How the grants differ from what the shape asks for."""
        if unknown := [grant.device for grant in grants if grant.device not in self._listed]:
            return f"there is no device {unknown[0]}"
        given: dict[tuple[str, str], list[Grant]] = {}
        for grant in grants:
            given.setdefault((grant.claim, grant.request), []).append(grant)
        for name, amount in shape.resources:
            if name in self.served and not (name == GPU and shape.rules.claimed_gpu):
                own = given.pop(("", name), [])
                if name in shape.rules.unservable or not self._serves(name, amount, own):
                    return f"the grants do not match the {name} asked for"
        for claim in shape.rules.claims:
            for choices in claim.requests:
                own_of = ((each, given.pop((claim.name, each.name), [])) for each in choices)
                if not any(self._meets(each, own) for each, own in own_of if own):
                    return f"the grants do not match the claim {claim.name}"
        return "a grant was not asked for" if given else None

    def _are_of(self, selection: str, count: int, grants: list[Grant]) -> bool:
        ids = {g.device for g in grants if selection in self._listed[g.device].selections}
        return len(ids) == len(grants) == count

    def _serves(self, name: str, amount: int, grants: list[Grant]) -> bool:
        if not self._are_of(name, -(-amount // MILLI) if name == GPU else amount, grants):
            return False
        if name != GPU or amount >= MILLI:
            return True
        capacity, consumed = self._listed[grants[0].device].capacity, dict(grants[0].consumed)
        # A share may be rounded down, by less than a step.
        return bool(consumed) and all(
            (consumed.get(each.name, 0) + each.step) * MILLI > each.value * amount
            for each in capacity
        )

    def _meets(self, request: DeviceRequest, grants: list[Grant]) -> bool:
        count = request.count
        if count is None:
            selected = (d for d in self._listed.values() if request.selection in d.selections)
            count = sum(d.consumed_by(dict(request.capacity)) is not None for d in selected)
        return self._are_of(request.selection, count, grants) and all(
            _takes(self._listed[grant.device], grant).get(name, 0) >= amount
            for grant in grants
            for name, amount in request.capacity
        )

    def refusal(self, user: str, grants: Sequence[Grant]) -> str | None:
        """Why the user cannot have these beside what others have."""
        new: list[Grant] = []
        for holding in holdings_for(user, grants):
            if holding.claim not in self.holdings:
                new += holding.grants
            elif _parts(self.holdings[holding.claim].grants) != _parts(holding.grants):
                return f"the claim {holding.claim} has other devices"
        on_device = self._on_devices(new)
        for name in dict.fromkeys(grant.device for grant in new):
            if name not in self._listed:
                return f"there is no device {name}"
            if cause := _overuse(self._listed[name], on_device[name]):
                return cause
        drawn: Counter[str] = Counter()
        for name in on_device.keys() & self._listed.keys():
            drawn.update(dict(self._listed[name].counters))
        for counter, _ in (pair for grant in new for pair in self._listed[grant.device].counters):
            if drawn[counter] > self._counters.get(counter, 0):
                return f"out of the counter {counter}"
        return None

    def _on_devices(self, more: Iterable[Grant] = ()) -> dict[str, list[Grant]]:
        on_device: dict[str, list[Grant]] = {}
        for grant in (*(g for holding in self.holdings.values() for g in holding.grants), *more):
            on_device.setdefault(grant.device, []).append(grant)
        return on_device

    def free_gpu(self) -> int:
        """The thousandths of the whole GPUs that nobody has."""
        on_device, free = self._on_devices(), 0
        for device in self._listed.values():
            grants = on_device.get(device.id, [])
            if GPU in device.selections and not grants:
                free += MILLI
            elif GPU in device.selections and device.capacity and device.capacity[0].value:
                measure = device.capacity[0]
                used = sum(_takes(device, grant).get(measure.name, 0) for grant in grants)
                free += max(measure.value - used, 0) * MILLI // measure.value
        return free

    def add(self, user: str, grants: Sequence[Grant]) -> None:
        if any(user in holding.users for holding in self.holdings.values()):
            return  # A resumed state has named it, with all its grants.
        for new in holdings_for(user, grants):
            known = self.holdings.get(new.claim)
            self.holdings[new.claim] = replace(known, users=(*known.users, user)) if known else new

    def remove(self, user: str) -> None:
        for holding in [each for each in self.holdings.values() if user in each.users]:
            if users := tuple(other for other in holding.users if other != user):
                self.holdings[holding.claim] = replace(holding, users=users)
            else:
                del self.holdings[holding.claim]


def holdings_for(user: str, grants: Sequence[Grant]) -> Iterator[Holding]:
    """A claim that is not shared is named after its user."""
    by_claim: dict[str, list[Grant]] = {}
    for grant in grants:
        name = grant.claim if grant.shared else f"{user}/{grant.claim}"
        by_claim.setdefault(name, []).append(grant)
    return (Holding(name, tuple(own), (user,)) for name, own in by_claim.items())


def _parts(grants: Iterable[Grant]) -> list[object]:
    return [*sorted((grant.device, sorted(grant.consumed)) for grant in grants)]


def _takes(device: Device, grant: Grant) -> dict[str, int]:
    return dict(grant.consumed) or {each.name: each.value for each in device.capacity}


def _overuse(device: Device, grants: list[Grant]) -> str | None:
    if not device.shareable:
        if len(grants) > 1:
            return f"device {device.id} is not free"
        return f"device {device.id} cannot be shared" if grants[0].consumed else None
    used: Counter[str] = Counter()
    for grant in grants:
        used.update(_takes(device, grant))
    values = {each.name: each.value for each in device.capacity}
    over = [name for name, amount in used.items() if amount > values.get(name, 0)]
    return f"device {device.id} is out of {over[0]}" if over else None
