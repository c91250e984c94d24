"""What an agent could offer when empty, from the master's list and from what was offered."""

from collections.abc import Iterable, Sequence

from offerkit.model.nodes import Part
from offerkit.model.ports import Ranges, merge_ranges
from offerkit_mesos.resources import Entry, total

Room = tuple[dict[str, int], Ranges]


def most(rooms: Iterable[Room]) -> Room:
    """The largest amount of each resource, and every port."""
    amounts: dict[str, int] = {}
    ports: Ranges = ()
    for more, spans in rooms:
        amounts |= {name: n for name, n in more.items() if n > amounts.get(name, 0)}
        ports = merge_ranges(ports + spans)
    return amounts, ports


def _by_reservation(entries: list[Entry]) -> dict[str, Room]:
    roles = sorted({entry.role for entry in entries})
    return {role: total([entry for entry in entries if entry.role == role]) for role in roles}


def _may_use(role: str, reserved_for: str) -> bool:
    return reserved_for in ("*", role) or role.startswith(f"{reserved_for}/")


class Totals:
    """Kept for each role that has a reservation, with `*` for what is not reserved.

    The list may be forbidden, or hide some roles. Those have the most that was offered at once.
    """

    def __init__(self) -> None:
        self._listed: dict[str, Room] = {}
        self._offered: dict[str, Room] = {}

    def see_listed(self, entries: list[Entry]) -> None:
        if (listed := _by_reservation(entries)) != self._listed:
            # What was hidden may have been unreserved, and must not count twice.
            self._listed, self._offered = listed, {}

    def see_offered(self, entries: list[Entry]) -> None:
        """Takes in all that is on offer at one moment."""
        for role, room in _by_reservation(entries).items():
            if role not in self._listed:
                self._offered[role] = most([self._offered.get(role, room), room])

    def of(self, role: str) -> Room:
        """All that one launch under this role could draw on."""
        known = self._offered | self._listed
        return _sum(room for owner, room in known.items() if _may_use(role, owner))

    def parts(self, roles: Sequence[str]) -> tuple[Part, ...]:
        """What these roles can use, by who shares it. The first part is that of all."""
        everyone = tuple(sorted(set(roles)))
        rooms: dict[tuple[str, ...], list[Room]] = {everyone: []}
        for owner, room in sorted((self._offered | self._listed).items()):
            if users := tuple(role for role in everyone if _may_use(role, owner)):
                rooms.setdefault(users, []).append(room)
        sums = ((users, *_sum(listed)) for users, listed in rooms.items())
        return tuple(Part(users, tuple(sorted(n.items())), ports) for users, n, ports in sums)


def _sum(rooms: Iterable[Room]) -> Room:
    entries = []
    for amounts, ports in rooms:
        entries += [Entry(name, {}, amount) for name, amount in amounts.items()]
        entries.append(Entry("", {}, ports=ports))
    return total(entries)
