"""Room that is an ask's for certain: freed by its preemption, or declared for its later pods.

Unlike a reservation it counts against the queue, is never lent, and takes no slot.
"""

from functools import partial

from offerkit.core.asks import Ask
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NodeState
from offerkit.core.queues import Queues
from offerkit.core.table import NodeTable
from offerkit.model.reservations import Promise


def holders_for(ask: Ask) -> list[Ask]:
    """The asks whose promised room `ask` may use."""
    gang = ask.gang
    return [holder for holder in (ask, *(gang.stand_ins(ask) if gang else ())) if holder.promised]


def count_promise(ask: Ask, node: NodeState, change: int) -> None:
    node.promised.append(ask) if change > 0 else node.promised.remove(ask)
    ask.run.queue.count(ask.demand.amounts, node.node.gpu_model, change)


class Promises:
    def __init__(self, journal: Journal, table: NodeTable, queues: Queues, lines: Lines) -> None:
        self._journal = journal
        self._table = table
        self._queues = queues
        self._lines = lines
        self.records: dict[Ask, Promise] = {}

    def make(self, ask: Ask, nodes: list[NodeState], until: float) -> None:
        self.drop(ask)
        self.records[ask] = Promise(ask.id, (), until)
        for node in nodes:
            ask.promised.append(node)
            count_promise(ask, node, 1)
            self._table.reopen(node)
        self._journal.timers.set(("promise", ask.id), until, partial(self.drop, ask))
        self._changed(ask)

    def spend(self, ask: Ask, node: NodeState) -> None:
        """One executor has a place, and needs one promise less: on that node, if there is one."""
        if holders := holders_for(ask):
            holder = next((holder for holder in holders if node in holder.promised), holders[0])
            self._release(holder, node if node in holder.promised else holder.promised[-1])
            self._changed(holder)

    def drop(self, ask: Ask, keep: int = 0) -> None:
        if len(ask.promised) > keep:
            while len(ask.promised) > keep:
                self._release(ask, ask.promised[-1])
            self._changed(ask)

    def _release(self, ask: Ask, node: NodeState) -> None:
        ask.promised.remove(node)
        count_promise(ask, node, -1)
        self._table.reopen(node)
        self._queues.eased = True

    def _changed(self, ask: Ask) -> None:
        record = self.records[ask]
        record.nodes = tuple(node.name for node in ask.promised)
        self._journal.record(record)
        if not ask.promised:
            del self.records[ask]
            self._journal.timers.cancel(("promise", ask.id))
        self._lines.update(ask)
        if ask.line:
            self._lines.wake(ask.line)
