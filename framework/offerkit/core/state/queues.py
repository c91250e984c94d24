"""The queue tree: what each queue uses, what it may still take, and whose turn it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from offerkit.core.state.reasons import Blocked
from offerkit.model.errors import InputError, quote, suggest
from offerkit.model.queues import INHERITED, QueueSettings
from offerkit.model.resources import GPU, MAX_AMOUNT, Amounts, add_amounts, show_amount

if TYPE_CHECKING:
    from offerkit.core.state.asks import Ask, LiveRun
    from offerkit.core.state.table import NodeTable


def dominant_share(usage: Amounts, totals: Amounts) -> float:
    return max((usage.get(name, 0) / total for name, total in totals.items()), default=0.0)


class Queue:
    """One queue's limits and use. Only `Accounts` changes the use.

    One that is not `known` stands for a name that the settings lack, and may take nothing.
    """

    def __init__(
        self, path: str, settings: QueueSettings, parent: Queue | None, known: bool = True
    ) -> None:
        if parent:
            unset = (key for key in INHERITED if getattr(settings, key) is None)
            settings = replace(settings, **{key: getattr(parent.settings, key) for key in unset})
        self.path = path
        self.settings: QueueSettings = settings
        self.known = known
        # From the top of the tree down to this queue.
        self.chain: tuple[Queue, ...] = (*parent.chain, self) if parent else (self,)
        self.fair = settings.order == "fair"
        self.by_model = any(queue.settings.max_per_gpu_model for queue in self.chain)
        self.counts_runs = any(queue.settings.max_applications for queue in self.chain)
        has_max = any(queue.settings.max for queue in self.chain)
        self.limited = has_max or self.by_model or self.counts_runs or not known
        self.usage: dict[str, int] = {}  # With its asks' nominations.
        self.gpus_by_model: Counter[str] = Counter()
        self.priorities: Counter[int] = Counter()  # Of what runs in this very queue.
        self.running: set[LiveRun] = set()
        self.runs = 0  # Running or not, in this very queue.

    def count(self, amounts: Amounts, model: str, change: int) -> None:
        for queue in self.chain:
            usage = queue.usage
            for name, amount in amounts.items():  # Inline, as every placement comes by twice.
                usage[name] = usage.get(name, 0) + amount * change
            if self.by_model:
                queue.gpus_by_model[model] += change * amounts.get(GPU, 0)

    def headroom(self, amounts: Amounts) -> int:
        """How many more executors of this size the queue may take."""
        return min(
            (
                max(most - queue.usage.get(name, 0), 0) // amounts[name]
                for queue in self.chain
                for name, most in queue.settings.max.items()
                if name in amounts
            ),
            default=MAX_AMOUNT,
        )

    def refusal(self, run: LiveRun, amounts: Amounts) -> Blocked | None:
        """Why the queue lets the run have no more, on any node."""
        if not self.known:
            return Blocked(f"no queue is named {quote(self.path)}", never=True)
        for queue in self.chain:
            most = queue.settings.max_applications
            if most and len(queue.running) >= most and run not in queue.running:
                return Blocked(f"queue {queue.path} is at its limit of {most} running applications")
            for name, limit in queue.settings.max.items():
                if name in amounts and queue.usage.get(name, 0) + amounts[name] > limit:
                    never = amounts[name] > limit
                    how = "can never fit in" if never else "would pass"
                    shown = f"{show_amount(name, limit)} {name}"
                    return Blocked(f"it {how} queue {queue.path}'s max of {shown}", never)
        return None

    def full_models(self, gpus: int) -> list[str]:
        """The GPU models of which the queue may not take so much more."""
        return [
            model
            for queue in self.chain
            for model, most in queue.settings.max_per_gpu_model.items()
            if queue.gpus_by_model[model] + gpus > most
        ]

    def guarantee_used(self, change: Amounts | None = None) -> float:
        """The highest share of any guaranteed amount that is in use, after a change."""
        guaranteed = {name: amount for name, amount in self.settings.guaranteed.items() if amount}
        usage = dict(self.usage)
        add_amounts(usage, change or {})
        return dominant_share(usage, guaranteed)

    def guarantees_any(self, amounts: Amounts) -> bool:
        return any(self.settings.guaranteed.get(name) for name in amounts)

    def is_owed(self, amounts: Amounts) -> bool:
        """Whether taking this much more stays within the guarantee."""
        return self.guarantees_any(amounts) and self.guarantee_used(amounts) <= 1


class Queues:
    def __init__(self, table: NodeTable, settings: tuple[QueueSettings, ...]) -> None:
        self._table = table
        self.build(settings)

    def build(self, settings: tuple[QueueSettings, ...]) -> None:
        """Makes the tree anew, empty. Every run must then `join` again."""
        self.by_path = {queue.path: queue for queue in _walk(settings, None)}
        self.unknown: dict[str, Queue] = {}  # Each lasts as long as some run names it.

    def leaf(self, path: str) -> Queue:
        """The queue of that path. Raises `InputError` unless applications can be in it."""
        by_path = self.by_path  # Read once: other threads ask, and a reload replaces it.
        leaves = [name for name, queue in by_path.items() if not queue.settings.queues]
        if path not in leaves:
            parent = f"{quote(path)} only holds other queues"
            message = parent if path in by_path else f"no queue is named {quote(path)}"
            raise InputError(message + suggest(path, leaves), "queue")
        return by_path[path]

    def is_leaf(self, path: str) -> bool:
        return path in self.by_path and not self.by_path[path].settings.queues

    def join(self, path: str) -> Queue:
        """Counts a run into its queue, and returns that. It may be one that is not `known`."""
        queue = self.by_path[path] if self.is_leaf(path) else self.unknown.get(path)
        if queue is None:
            queue = self.unknown[path] = Queue(path, QueueSettings("unknown"), None, known=False)
        queue.runs += 1
        return queue

    def leave(self, queue: Queue) -> None:
        queue.runs -= 1
        if not (queue.known or queue.runs):
            del self.unknown[queue.path]

    def standing(self, queue: Queue, ask: Ask, placed: int = 0) -> tuple[bool, float]:
        """A queue's rank among its siblings, as if `placed` more executors of the ask ran.

        Lowest goes first: queues under their guarantee, then by dominant share over weight.
        """
        amounts, usage = ask.demand.amounts, dict(queue.usage)
        more = {name: amount * placed for name, amount in amounts.items()} if placed else {}
        if queue.guarantees_any(amounts) and (used := queue.guarantee_used(more)) < 1:
            return (False, used)
        add_amounts(usage, more)
        return (True, dominant_share(usage, self._table.totals) / queue.settings.weight)

    def choose(self, heads: Mapping[Queue, Ask]) -> tuple[Queue, float]:
        """The leaf whose turn it is, and its part of the weights of those that it must mind."""
        leaves, part, depth = list(heads), 1.0, 0
        rivals: list[tuple[Queue, tuple[bool, float]]] = []
        while len(leaves) > 1:
            branches: dict[Queue, list[Queue]] = {}
            for leaf in leaves:
                branches.setdefault(leaf.chain[depth], []).append(leaf)
            ranked = []
            for branch, under in branches.items():
                first = min((heads[leaf] for leaf in under), key=lambda ask: ask.order)
                ranked.append((self.standing(branch, first), first.order, branch))
            (_, _, best), *others = sorted(ranked)
            rivals += [(best, standing) for standing, _, _ in others[:1]]
            part *= best.settings.weight / sum(branch.settings.weight for branch in branches)
            leaves, depth = branches[best], depth + 1
        ask = heads[leaves[0]]
        stays_ahead = all(self.standing(q, ask, len(ask.pending)) < next_ for q, next_ in rivals)
        return leaves[0], 1.0 if stays_ahead else part


def _walk(listed: Iterable[QueueSettings], parent: Queue | None) -> Iterator[Queue]:
    for settings in listed:
        queue = Queue(
            f"{parent.path}.{settings.name}" if parent else settings.name, settings, parent
        )
        yield queue
        yield from _walk(settings.queues, queue)
