"""The sorts of device in each selection, and so how much GPU a claim can come to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offerkit.model.devices import MAX_GRANTS, Device, DeviceRequest
from offerkit.model.resources import GPU, MILLI

_MOST_ANSWERS = 1024  # That are kept for one selection.

# What one node has in one selection: devices without what makes no difference, and how many.
_Profile = frozenset[tuple[Device, int]]


class Bounds(NamedTuple):
    """Thousandths of a GPU."""

    whole: int = 0  # In whole GPUs that are surely taken.
    share: int = 0  # Of one GPU, that is surely taken.
    most: int = 0

    @property
    def least(self) -> int:
        return self.whole or self.share


def together(parts: Iterable[Bounds]) -> Bounds:
    whole, share, most = zip(Bounds(), *parts, strict=True)
    return Bounds(sum(whole), max(share), sum(most))


def _either(ways: Sequence[Bounds]) -> Bounds:
    whole, share, most = zip(*ways or [Bounds()], strict=True)
    return Bounds(min(whole), min(share), max(most))


def _profiles(devices: Iterable[Device]) -> dict[str, _Profile]:
    counts: dict[str, Counter[Device]] = {}
    for each in devices:
        whole = (GPU,) if GPU in each.selections else ()
        sort = Device("", whole, each.gpu, capacity=each.capacity, shareable=each.shareable)
        for name in each.selections:
            counts.setdefault(name, Counter())[sort] += 1
    return {name: frozenset(sorts.items()) for name, sorts in counts.items()}


def _on_one_node(request: DeviceRequest, profile: _Profile) -> Bounds | None:
    """`None` if the node could not meet it even when empty."""
    asked, worths, sure = dict(request.capacity), list[int](), list[int]()
    for sort, count in profile:
        if (consumed := sort.consumed_by(asked)) is not None:
            worths += [sort.worth(consumed)] * count
            sure += [worths[-1] if sort.selections else 0] * count
    count = len(worths) if request.count is None else request.count
    if not 0 < count <= min(len(worths), MAX_GRANTS):
        return None
    smallest = sorted(sure)[:count]
    return Bounds(smallest.count(MILLI) * MILLI, smallest[-1], sum(sorted(worths)[-count:]))


class Census:
    def __init__(self) -> None:
        self._of_node: dict[str, dict[str, _Profile]] = {}
        self._nodes: dict[str, Counter[_Profile]] = {}  # By selection.
        self._given: dict[str, dict[DeviceRequest, Bounds | None]] = {}  # By selection too.

    def __contains__(self, selection: str) -> bool:
        return selection in self._nodes

    def put(self, node: str, devices: Sequence[Device]) -> list[str]:
        """Returns the selections for which an answer that was given may have changed."""
        old, new, changed = self._of_node.pop(node, {}), _profiles(devices), []
        was_listed = {name: name in self for name in (*old, *new)}
        if new:
            self._of_node[node] = new
        for name, profile in new.items():
            nodes = self._nodes.setdefault(name, Counter())
            changed += [] if nodes[profile] else [name]
            nodes[profile] += 1
        for name, profile in old.items():
            nodes = self._nodes[name]
            nodes[profile] -= 1
            if not nodes[profile]:
                del nodes[profile]
                changed.append(name)
            if not nodes:
                del self._nodes[name]
        return [name for name in changed if self._has_news(name, was_listed[name])]

    def _has_news(self, selection: str, was_listed: bool) -> bool:
        """Thousands of pods may rest on it, and most changes alter nothing that they asked."""
        given = self._given.pop(selection, {})
        if not (was_listed and selection in self) or len(given) >= _MOST_ANSWERS:
            return True
        return any(self.of_request(request) != answer for request, answer in given.items())

    def of_request(self, request: DeviceRequest) -> Bounds | None:
        """`None` if no node could meet it."""
        if not (profiles := self._nodes.get(request.selection)):
            return None
        if request in (given := self._given.setdefault(request.selection, {})):
            return given[request]
        ways = [way for each in profiles if (way := _on_one_node(request, each))]
        answer = _either(ways) if ways else None
        if len(given) < _MOST_ANSWERS:
            given[request] = answer
        return answer

    def bounds(self, requests: Iterable[Sequence[DeviceRequest]]) -> Bounds:
        """Of a claim's requests, each with its alternatives."""
        ways = ([way for way in map(self.of_request, each) if way] for each in requests)
        return together(map(_either, ways))
