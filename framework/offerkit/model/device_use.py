"""How a node's listed devices, and the grants of them, count as GPUs where people look."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from offerkit.model.devices import Device, Grant, gpus_in
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS, GpuEquivalents
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import Attempt


class ListedGpus:
    """The whole GPUs of one node, numbered in its order, and the parts of GPUs beside them."""

    def __init__(self, node: Node, equivalents: GpuEquivalents = NO_EQUIVALENTS) -> None:
        self.devices = {device.id: device for device in node.devices}
        self.whole = gpus_in(node.devices)
        self._counters = dict(node.counters)
        # A part that serves such a resource is counted by its amount.
        self._counted = {n: each for n, each in equivalents.worth.items() if n in node.resources}

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of each whole GPU, and of each part that draws on the counters of one."""
        places = {gpu.id: place for place, gpu in enumerate(self.whole)}
        owners = {name: places[gpu.id] for gpu in self.whole for name, _ in gpu.counters}
        for part in self.devices.values() if owners else ():
            for name, _ in part.counters:
                if name in owners:
                    places.setdefault(part.id, owners[name])
        return places

    @cached_property
    def _loose(self) -> dict[str, Device]:
        """The parts whose GPU is not listed itself, as with MIG instances that are set up ahead."""
        return {
            device.id: device
            for device in self.devices.values()
            if device.gpu and GPU not in device.selections and device.id not in self._places
            if self._counted.keys().isdisjoint(device.selections)
        }

    def uncounted(self) -> int:
        """What to add to the node's counted GPUs and parts, so that each GPU is there once."""
        return self._loose_total() - self.overlap(self.devices)

    def overlap(self, devices: Iterable[str]) -> int:
        """What these count as by `gpu_equivalents`, where they are parts of a listed GPU."""
        parts = (self.devices[name] for name in devices if self._counted and name in self._places)
        return sum(self._counted.get(name, 0) for part in parts for name in part.selections)

    def left_of(self, taken: Iterable[str]) -> Counter[str]:
        """How many more devices of each selection the node's counters allow beside these."""
        gone, counters = self.devices.keys() & set(taken), Counter(self._counters)
        for name in gone:
            counters.subtract(dict(self.devices[name].counters))
        left: Counter[str] = Counter()
        rooms: dict[str, Counter[str]] = defaultdict(counters.copy)
        for device in self.devices.values():
            for selection in device.selections:
                room, needs = rooms[selection], dict(device.counters)
                fits = device.id not in gone and all(room[key] >= n for key, n in needs.items())
                left[selection] += fits
                room.subtract(needs if fits else {})
        return left

    def splits(self, device: str) -> str | None:
        """The listed GPU that a device is a part of."""
        place = self._places.get(device)
        return None if place is None or self.whole[place].id == device else self.whole[place].id

    def _worth(self, device: Device) -> int:
        """A part that does not say is worth the mean of its fractions of its GPU's counters."""
        if device.gpu or device.id not in self._places:
            return device.gpu
        whole = dict(self.whole[self._places[device.id]].counters)
        parts = [MILLI * n // whole[name] for name, n in device.counters if whole.get(name)]
        return sum(parts) // len(parts) if parts else 0

    def _loose_total(self) -> int:
        """The thousandths of a GPU in loose parts. Those that overlap are one GPU at most."""
        parts = self._loose.values()
        drawn = Counter(name for part in parts for name, _ in part.counters)
        by_gpu: Counter[str] = Counter()
        for part in parts:
            # The counter that most parts draw on is one of their whole GPU.
            common = max(((drawn[name], name) for name, _ in part.counters), default=(0, part.id))
            by_gpu[common[1]] += part.gpu
        return sum(min(total, MILLI) for total in by_gpu.values())

    def places(self, grants: Iterable[Grant]) -> tuple[int, ...]:
        """The numbers of the whole GPUs that these are on."""
        return tuple(sorted({self._places[g.device] for g in grants if g.device in self._places}))

    def shares(self, grants: Iterable[Grant]) -> Counter[str]:
        """The thousandths of each device that these take."""
        taken: Counter[str] = Counter()
        for grant in grants:
            if device := self.devices.get(grant.device):
                charged = grant.gpu * MILLI // device.gpu if device.gpu else 0
                share = max(replace(device, gpu=MILLI).worth(grant.consumed), charged)
                taken[device.id] = min(taken[device.id] + share, MILLI)
        return taken

    def use(self, grants: Iterable[Grant]) -> tuple[list[int], int]:
        """The thousandths that these take of each whole GPU, and of the loose parts together."""
        whole, loose = [0] * len(self.whole), 0
        for name, share in self.shares(grants).items():
            worth = self._worth(self.devices[name]) * share // MILLI
            if (place := self._places.get(name)) is not None:
                whole[place] = min(whole[place] + worth, MILLI)
            elif name in self._loose:
                loose += worth
        return whole, loose


def counted_total(node: Node, equivalents: GpuEquivalents) -> dict[str, int]:
    """The node's resources, with all its parts of GPUs in `gpu` too."""
    counted = equivalents.counted(node.resources)
    more = ListedGpus(node, equivalents).uncounted() if node.devices else 0
    return counted | {GPU: counted.get(GPU, 0) + more} if more else counted


def on_last_gpus(ours: Sequence[int], amount: int) -> list[int]:
    """Others' counted GPUs, by GPU. Nobody says which they have, so they get the last with room."""
    others = [0] * len(ours)
    for gpu in sorted(range(len(ours)), key=lambda gpu: (ours[gpu], -gpu)):
        others[gpu] = max(min(amount, MILLI - ours[gpu]), 0)
        amount -= others[gpu]
    return others


def gpu_numbers(node: Node | None, attempt: Attempt) -> tuple[int, ...]:
    """The GPUs that an attempt is on, whether its node counts or lists them."""
    return attempt.gpus + (
        ListedGpus(node).places(attempt.grants) if node and attempt.grants else ()
    )


def device_names(attempt: Attempt) -> tuple[str, ...]:
    """The ids of its listed devices, with `gpu-9` before `gpu-10`."""
    return tuple(sorted({g.device for g in attempt.grants}, key=lambda name: (len(name), name)))
