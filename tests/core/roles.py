"""A cluster that offers by role, in the least kind way that a Mesos master may.

The real one cannot be told in which order to try the roles, or be run for hours in a test.
"""

import math
from collections import Counter
from itertools import count

from msgspec.structs import replace

from offerkit.model.commands import (
    Accept,
    DeclineOffers,
    Revive,
    RevivePools,
    Suppress,
    SuppressPools,
)
from offerkit.model.events import NodeChanged
from offerkit.model.nodes import HOSTNAME_LABEL, Node, Offer, Part
from offerkit_fake.cluster import FakeCluster
from tests.support.world import World


class RoleCluster(FakeCluster):
    """Each second and at each revive, a node's room goes to the first role that will have it."""

    def __init__(self, agents, roles):
        self.agents, self.roles = agents, roles  # An agent has its CPUs by role.
        self.order = dict.fromkeys(agents, roles)
        self.barred = set()  # Roles and nodes that a quota keeps apart.
        self.offered, self.taken, self.charged = {}, {}, {}
        self.refusals, self.suppressed = [], set()
        self.due, self.numbers = 0, count()
        super().__init__(
            [Node(name, {"cpu": 1000 * sum(a.values())}) for name, a in agents.items()]
        )
        self.capabilities = replace(self.capabilities, exclusive_offers=True)

    def connect(self, workloads=frozenset()):
        super().connect(workloads)
        self.offered, self.suppressed = {}, set()
        self._events[:-1] = map(self._report, self.agents)

    def _report(self, name):
        cpus = {role: 1000 * amount for role, amount in self.agents[name].items()}
        parts = [Part(tuple(sorted(self.roles)), (("cpu", cpus.pop("*", 0)),))]
        parts += [Part((role,), (("cpu", amount),)) for role, amount in cpus.items()]
        most = parts[0].resources[0][1] + max(cpus.values(), default=0)
        return NodeChanged(
            Node(name, {"cpu": most}, labels={HOSTNAME_LABEL: name}, parts=tuple(parts))
        )

    def poll(self, now):
        events = [event for event in super().poll(now) if not isinstance(event, Offer)]
        if now >= self.due:
            self.due = math.floor(now) + 1
            self.refusals = [each for each in self.refusals if each[0] > now]
            events += (o for n in self.agents for r in self.order[n] if (o := self._offer(n, r)))
        return events

    def _offer(self, node, role):
        free = Counter({owner: 1000 * cpus for owner, cpus in self.agents[node].items()})
        running = (each for task, each in self.taken.items() if task in self.tasks)
        for where, _, room in (*self.offered.values(), *running):
            free -= room if where == node else Counter()
        free = +Counter({owner: free[owner] for owner in (role, "*")})
        refused = any(at == (node, role) and free <= room for _, at, room in self.refusals)
        if not free or refused or role in self.suppressed or (role, node) in self.barred:
            return None
        self.offered[key := f"o{next(self.numbers)}"] = (node, role, free)
        return Offer(key, node, {"cpu": free.total()}, pool=role)

    def next_renewal(self):
        return self.due

    def apply(self, commands, now):
        for command in commands:
            match command:
                case Accept(node, offers, launches):
                    self._charge(node, *self._answer(offers), launches)
                case DeclineOffers(node, offers, seconds):
                    role, room = self._answer(offers)
                    self.refusals.append((now + seconds, (node, role), room))
                case Revive() | RevivePools():
                    roles = set(getattr(command, "pools", self.roles))
                    self.refusals = [each for each in self.refusals if each[1][1] not in roles]
                    self.suppressed, self.due = self.suppressed - roles, now
                case Suppress() | SuppressPools():
                    self.suppressed.update(getattr(command, "pools", self.roles))
        super().apply(commands, now)

    def _answer(self, offers):
        answered = [self.offered.pop(offer) for offer in offers]
        [role] = {role for _, role, _ in answered}
        return role, sum((room for *_, room in answered), Counter())

    def _charge(self, node, role, room, launches):
        for launch in launches:
            wanted = dict(launch.group.shape.resources)["cpu"]
            own = min(wanted, room[role]) if role != "*" else 0
            taken = Counter({role: own}) + Counter({"*": wanted - own})
            assert taken <= room
            room -= taken
            self.taken[launch.attempt.id] = (node, role, taken)
            self.charged.setdefault(launch.application.name, set()).add(role)


def world_of(agents, roles, queues=None, **settings):
    """Each role has a queue of its name, with what `queues` adds, and `*` has `default`."""
    listed = [
        {"name": "default"} if role == "*" else {"name": role, "mesos_role": role} for role in roles
    ]
    listed = [queue | (queues or {}).get(queue["name"], {}) for queue in listed]
    world = World(exclusive=True, queues=listed, **settings)
    world.cluster = world.driver.cluster = RoleCluster(agents, roles)
    world.wait(10)
    return world
