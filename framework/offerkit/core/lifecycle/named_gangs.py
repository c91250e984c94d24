"""The gangs that external workloads name, and the finished members that count towards them.

A member counts if it finished while the gang had other members. One that the backend still lists
also counts if it has the owner of a live member, as the earlier wave of a Job does. An earlier
Job's that used the same name does not.
"""

from offerkit.core.lifecycle.roll_backs import RollBacks
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.state.asks import Ask
from offerkit.core.state.gangs import NamedGang
from offerkit.core.state.outbox import Outbox
from offerkit.model.events import MemberFinished
from offerkit.model.outside import Workload
from offerkit.model.shapes import Size
from offerkit.model.state import State

Name = tuple[str, str]  # A namespace, and a gang in it.


class NamedGangs:
    def __init__(self, outbox: Outbox, runs: Runs, roll_backs: RollBacks) -> None:
        self._outbox = outbox
        self._runs = runs
        self._roll_backs = roll_backs
        self._live: dict[Name, NamedGang] = {}
        self._owners: dict[NamedGang, set[str]] = {}  # Of its members, since it began.
        self._seen_finishing: dict[NamedGang, set[str]] = {}
        self._listed: dict[str, MemberFinished] = {}
        self._listed_by: dict[tuple[Name, str], set[str]] = {}  # By gang and owner.

    def dump(self, state: State) -> None:
        seen = self._seen_finishing.items()
        state.finished = {key: [g.namespace, g.name] for g, keys in seen for key in sorted(keys)}
        state.finished_members = list(self._listed.values())
        self._roll_backs.dump(state)

    def load(self, state: State) -> None:
        """It follows the loading of the runs."""
        for key, (namespace, name) in state.finished.items():
            if gang := self._live.get((namespace, name)):
                self._seen_finishing[gang].add(key)
                self._count(gang, key)
            else:
                self._outbox.note("finished", key, None)
        for member in state.finished_members:
            self.add_finished(member)
        self._roll_backs.load(state, self._live)

    def join(self, ask: Ask, workload: Workload) -> None:
        name = (workload.identity.namespace, workload.gang or "")
        if name not in self._live:
            gang = self._live[name] = NamedGang(*name)
            self._owners[gang], self._seen_finishing[gang] = set(), set()
        gang = ask.named_gang = self._live[name]
        gang.asks[ask.id] = ask
        gang.minimum = workload.gang_min
        if workload.min_resources != gang.total:
            self._set_total(gang, ask, workload.min_resources)
        if workload.owner not in self._owners[gang]:
            gang.finished |= self._listed_by.get((name, workload.owner), set())
            self._owners[gang].add(workload.owner)
        gang.follow(ask)

    def leave(self, ask: Ask, finished: bool = False) -> NamedGang | None:
        """Takes an ask out of its named gang, and returns that."""
        gang = ask.named_gang
        if not isinstance(gang, NamedGang):
            return None
        del gang.asks[ask.id]
        if finished:
            gang.finished.add(ask.id)
            self._seen_finishing[gang].add(ask.id)
            self._outbox.note("finished", ask.id, [gang.namespace, gang.name])
        gang.follow(ask)
        return gang

    def _set_total(self, gang: NamedGang, lead: Ask, total: Size) -> None:
        self._runs.drop_stand_ins(gang)
        earlier = list(gang.expected.values())
        gang.set_total(lead, total)
        for stand_in in earlier:
            self._runs.gang_changed(stand_in)

    def end_if_empty(self, gang: NamedGang) -> None:
        """Ends a gang that has lost its last member. Its stand-ins need a run that has one."""
        stand_in = next(iter(gang.expected.values()), None)
        if stand_in and gang.asks and not any(a.run is stand_in.run for a in gang.members()):
            self._set_total(gang, next(iter(gang.members())), gang.total)
        if not gang.asks:
            self._runs.drop_stand_ins(gang)
            self._roll_backs.cancel(gang)
            del self._live[gang.namespace, gang.name], self._owners[gang]
            for key in self._seen_finishing.pop(gang):
                self._outbox.note("finished", key, None)

    def add_finished(self, member: MemberFinished) -> None:
        """Takes the backend's word that a finished member exists."""
        self.remove_finished(member.id)
        name, self._listed[member.id] = (member.namespace, member.gang), member
        self._listed_by.setdefault((name, member.owner), set()).add(member.id)
        gang = self._live.get(name)
        # One that is still a member counts when its attempt ends.
        if gang and member.owner in self._owners[gang] and member.id not in gang.asks:
            self._count(gang, member.id)

    def remove_finished(self, key: str) -> None:
        """Forgets a finished member. A gang that lives goes on counting it."""
        if member := self._listed.pop(key, None):
            place = ((member.namespace, member.gang), member.owner)
            self._listed_by[place].remove(key)
            if not self._listed_by[place]:
                del self._listed_by[place]

    def _count(self, gang: NamedGang, key: str) -> None:
        gang.finished.add(key)
        member = next(iter(gang.members()))
        gang.follow(member)
        self._runs.gang_changed(member)
