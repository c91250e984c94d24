"""Which runs have failed on which nodes lately.

A run would rather not return to such a node, and is kept off it after several failures.
"""

import zlib
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from offerkit.core.state.accounts import Accounts
from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.clock import Clock
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.outbox import Outbox
from offerkit.core.state.table import NodeTable
from offerkit.model.applications import ONE_OFF_LABEL
from offerkit.model.blames import Blame
from offerkit.model.server_settings import ADMIN
from offerkit.model.settings import FailureSettings
from offerkit.model.state import State

_COMMANDS = 4096  # So few digests that one gives no secret away.


class Blames:
    def __init__(
        self, clock: Clock, outbox: Outbox, dirty: Dirty, table: NodeTable, accounts: Accounts
    ) -> None:
        self._clock = clock
        self._outbox = outbox
        self._dirty = dirty
        self._table = table
        self._accounts = accounts
        self.by_run: dict[str, dict[str, Blame]] = {}  # And then by node.
        self.by_node: dict[str, dict[str, Blame]] = {}  # And then by run.
        self.bans: dict[str, set[str]] = {}  # The nodes that each run is kept off.

    def dump(self, state: State) -> None:
        state.blames = {_key(each): each for own in self.by_run.values() for each in own.values()}

    def load(self, state: State) -> None:
        for blame in state.blames.values():
            self._put(blame)

    def add(
        self, ask: Ask, node: str, settings: FailureSettings, could_do_without: Callable[[], bool]
    ) -> None:
        """Counts a failure of one of the ask's executors."""
        run, now = ask.run.record.id, self._clock.now
        earlier = self.by_run.get(run, {}).get(node)
        failures, bans = earlier.failures + 1 if earlier else 1, self.bans.get(run, ())
        # The cap keeps a broken application from waiting for the few nodes that it has not tried.
        has_slot = len(bans) < self._table.share_of_nodes(settings.set_aside_max_fraction)
        is_due = failures >= settings.set_aside_after and has_slot
        banned = node in bans or (is_due and could_do_without())
        if banned and node not in bans:
            self._dirty.changes.update((Change.RULES, Change.BANS))
        blame = Blame(node, run, failures, now + settings.set_aside_for, _kin(ask), banned)
        self._store(blame)

    def unrelated(self, node: str) -> int:
        """How many applications that have nothing in common have failed since its last success."""
        count, seen = 0, set[str]()
        for _, blame in sorted(self.by_node.get(node, {}).items()):
            count += bool(blame.kin) and seen.isdisjoint(blame.kin)
            seen.update(blame.kin)
        return count

    def absolve(self, node: str, run: LiveRun | None = None) -> None:
        """Stops counting the failures there against the node, and forgets those of `run`."""
        for blame in list(self.by_node.get(node, {}).values()):
            if run and blame.run == run.record.id:
                self._drop(blame)
            elif blame.kin:
                self._store(replace(blame, kin=()))

    def forget(self, run: str) -> None:
        self._drop_all(self.by_run.get(run, {}).values())

    def forget_node(self, node: str) -> None:
        self._drop_all(self.by_node.get(node, {}).values())

    def _drop_all(self, blames: Collection[Blame]) -> None:
        for blame in list(blames):
            self._drop(blame)

    def _store(self, blame: Blame) -> None:
        self._put(blame)
        self._outbox.note("blames", _key(blame), blame)

    def _put(self, blame: Blame) -> None:
        self.by_run.setdefault(blame.run, {})[blame.node] = blame
        self.by_node.setdefault(blame.node, {})[blame.run] = blame
        timers, key = self._clock.renewals, ("blame", _key(blame))
        if blame.banned:  # Only the end of a ban can start something.
            self.bans.setdefault(blame.run, set()).add(blame.node)
            timers.cancel(key)
            timers = self._clock.timers
        timers.set(key, blame.until, partial(self._drop, blame))

    def _drop(self, blame: Blame) -> None:
        timers = self._clock.timers if blame.banned else self._clock.renewals
        timers.cancel(("blame", _key(blame)))
        self._outbox.note("blames", _key(blame), None)
        for index, outer, inner in (
            (self.by_run, blame.run, blame.node),
            (self.by_node, blame.node, blame.run),
        ):
            del index[outer][inner]
            if not index[outer]:
                del index[outer]
        if blame.banned:
            self.bans[blame.run].remove(blame.node)
            if not self.bans[blame.run]:
                del self.bans[blame.run]
            self._dirty.changes.update((Change.RULES, Change.BANS))
            if node := self._table.find(blame.node):
                self._accounts.reopen(node)


def _key(blame: Blame) -> str:
    return f"{blame.node} {blame.run}"


def _kin(ask: Ask) -> tuple[str, ...]:
    """Runs are related by their owner. The server's own token may be anyone's, and says nothing."""
    record, command = ask.run.record, ask.group.process.command
    if record.owner not in ("", ADMIN):
        return (f"owner {record.owner}",)
    # The jobs of `offerkit run` get a new name each time.
    name = (
        "one-off"
        if ONE_OFF_LABEL in record.application.labels
        else f"name {record.application.name}"
    )
    if command is None:
        return (name,)
    return name, f"command {zlib.crc32(repr(command).encode()) % _COMMANDS}"
