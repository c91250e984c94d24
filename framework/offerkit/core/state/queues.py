"""The queue tree: what each queue uses, and its limits and guarantees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from offerkit.model.errors import InputError, quote, suggest
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS
from offerkit.model.queues import INHERITED, QueueSettings
from offerkit.model.resources import GPU, Amounts

if TYPE_CHECKING:
    from offerkit.core.state.asks import Allocation, LiveRun
    from offerkit.core.state.limit_holds import LimitHold

# What a limit counts, beside resources. A resource's name has no space, so none can clash.
APPLICATIONS = "running applications"
_OF_MODEL = "gpu of "


def of_model(model: str) -> str:
    """What a limit on the GPUs of one model counts."""
    return _OF_MODEL + model


def model_in(counted: str) -> str | None:
    """The inverse of `of_model`."""
    return counted.removeprefix(_OF_MODEL) if counted.startswith(_OF_MODEL) else None


def resource_in(counted: str) -> str:
    """What a limit counts, whatever the GPU model."""
    return counted if model_in(counted) is None else GPU


def dominant_share(usage: Mapping[str, float], totals: Amounts) -> float:
    return max((usage.get(name, 0) / total for name, total in totals.items()), default=0.0)


class Queue:
    """One queue's limits and use. Only `Accounts` changes the use.

    One that is not `known` stands for a name that the settings lack, and may take nothing.
    """

    def __init__(
        self, path: str, settings: QueueSettings, parent: Queue | None, known: bool = True
    ) -> None:
        self.parent = parent
        self.number = -1  # Its place in `Queues.numbered`, if it is known.
        self.recounted: set[Queue] = set()  # `Queues.recounted`, if it is known.
        self.unsettled: set[Queue] = set()  # Likewise.
        self.gpu_equivalents = NO_EQUIVALENTS  # Those of `Queues`, once a run has joined.
        if parent:
            unset = (key for key in INHERITED if getattr(settings, key) is None)
            settings = replace(settings, **{key: getattr(parent.settings, key) for key in unset})
        self.path = path
        self.settings: QueueSettings = settings
        self.known = known
        # The one pool that its work is launched from. Mesos's `*` is nobody's.
        self.pool = None if settings.mesos_role == "*" else settings.mesos_role or None
        self.named_pools: frozenset[str] = frozenset()  # `Queues.named_pools`, if it is known.
        # From the top of the tree down to this queue.
        self.chain: tuple[Queue, ...] = (*parent.chain, self) if parent else (self,)
        self.fair = settings.order == "fair"
        self.short_first = settings.order == "short-first"
        self.guaranteed = {name: amount for name, amount in settings.guaranteed.items() if amount}
        self.limits = {APPLICATIONS: settings.max_applications} if settings.max_applications else {}
        self.limits |= settings.max
        self.limits |= {of_model(model): most for model, most in settings.max_per_gpu_model.items()}
        self.by_model = any(queue.settings.max_per_gpu_model for queue in self.chain)
        self.counts_runs = any(queue.settings.max_applications for queue in self.chain)
        # The highest level with a limit. Queues that share it can keep each other waiting.
        self.limited_by = next((q for q in self.chain if q.limits or not known), None)
        # Whether its asks may ever evict another queue's work.
        self.reaches_out = settings.preempts_borrowers or any(q.guaranteed for q in self.chain)

        self.usage: dict[str, int] = {}  # With its asks' nominations.
        self.gpus_by_model: Counter[str] = Counter()
        self.running: set[LiveRun] = set()  # Those that count against `max_applications`.
        self.allocations: dict[str, Allocation] = {}  # By attempt. Kept only if it has limits.
        self.hold: LimitHold | None = None
        self.priorities: Counter[int] = Counter()  # Of what runs in this very queue.
        self.runs = 0  # Running or not, in this very queue.

    def count(self, amounts: Amounts, models: Iterable[str], change: int) -> None:
        self.recounted.add(self)
        self.unsettled.add(self)
        for queue in self.chain:
            usage = queue.usage
            for name, amount in amounts.items():  # Inline, as every placement comes by twice.
                usage[name] = usage.get(name, 0) + amount * change
            for model in models if self.by_model else ():
                queue.gpus_by_model[model] += change * amounts.get(GPU, 0)

    def takes(self, pool: str) -> bool:
        """Whether its work may be launched from that pool's offers."""
        return pool == self.pool if self.pool else pool not in self.named_pools

    def used(self, counted: str) -> int:
        """How much is used of what one of `limits` counts."""
        if counted == APPLICATIONS:
            return len(self.running)
        model = model_in(counted)
        return self.usage.get(counted, 0) if model is None else self.gpus_by_model[model]

    def is_owed(self, amounts: Amounts) -> bool:
        """Whether its guarantee has room for this much more, in some resource."""
        return any(
            name in amounts and self.usage.get(name, 0) + amounts[name] <= most
            for name, most in self.guaranteed.items()
        )

    def apart_from(self, other: Queue) -> tuple[Queue, ...]:
        """Its chain, below the last level that both queues are in."""
        shared = sum(mine is theirs for mine, theirs in zip(self.chain, other.chain, strict=False))
        return self.chain[shared:]


class Queues:
    def __init__(self, settings: tuple[QueueSettings, ...]) -> None:
        self.gpu_equivalents = NO_EQUIVALENTS
        self.build(settings)

    def build(self, settings: tuple[QueueSettings, ...]) -> None:
        """Makes the tree anew, empty. Every run must then `join` again."""
        self.by_path = {queue.path: queue for queue in _walk(settings, None)}
        self.numbered = list(self.by_path.values())  # Each after its parent.
        self.recounted: set[Queue] = set()  # Their use has changed since `Standings` looked,
        self.unsettled = set(self.numbered)  # or since `Fairness` did.
        self.named_pools = frozenset(queue.pool for queue in self.numbered if queue.pool)
        for number, queue in enumerate(self.numbered):
            queue.named_pools = self.named_pools
            queue.number, queue.recounted, queue.unsettled = number, self.recounted, self.unsettled
        self.unknown: dict[str, Queue] = {}  # Each lasts as long as some run names it.
        self.priorities: Counter[int] = Counter()  # Of all that runs.
        self.reach_out = any(queue.reaches_out for queue in self.by_path.values())
        self.short_first = any(queue.short_first for queue in self.numbered)
        self.count_runs = any(queue.counts_runs for queue in self.by_path.values())

    def leaf(self, path: str) -> Queue:
        """The queue of that path. Raises `InputError` unless applications can be in it."""
        by_path = self.by_path  # Read once: other threads ask, and a reload replaces it.
        if (queue := by_path.get(path)) and not queue.settings.queues:
            return queue
        leaves = [name for name, queue in by_path.items() if not queue.settings.queues]
        parent = f"{quote(path)} only holds other queues"
        message = parent if path in by_path else f"no queue is named {quote(path)}"
        raise InputError(message + suggest(path, leaves), "queue")

    def is_leaf(self, path: str) -> bool:
        return path in self.by_path and not self.by_path[path].settings.queues

    def join(self, path: str) -> Queue:
        """Counts a run into its queue, and returns that. It may be one that is not `known`."""
        queue = self.by_path[path] if self.is_leaf(path) else self.unknown.get(path)
        if queue is None:
            queue = self.unknown[path] = Queue(path, QueueSettings("unknown"), None, known=False)
        queue.runs += 1
        queue.gpu_equivalents = self.gpu_equivalents
        return queue

    def leave(self, queue: Queue) -> None:
        queue.runs -= 1
        if not (queue.known or queue.runs):
            del self.unknown[queue.path]


def _walk(listed: Iterable[QueueSettings], parent: Queue | None) -> Iterator[Queue]:
    for settings in listed:
        queue = Queue(
            f"{parent.path}.{settings.name}" if parent else settings.name, settings, parent
        )
        yield queue
        yield from _walk(settings.queues, queue)
