"""What keeps an ask off every node, however much is free."""

from math import gcd
from typing import NamedTuple

import numpy as np

from offerkit.core.filter.base import DynamicFilter
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.filter.quota import Quota
from offerkit.core.place.budget import FIRST_BUDGET, Budget, Outcome
from offerkit.core.place.emptied import VacantView
from offerkit.core.place.goal import Goal, Goals
from offerkit.core.place.locality import able_domains
from offerkit.core.place.plain import fits_when_vacant
from offerkit.core.place.planner import plan
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import NamedGang, forming
from offerkit.core.state.limit_holds import Limit, limits_on
from offerkit.core.state.queues import APPLICATIONS, model_in, resource_in
from offerkit.core.state.reasons import Blocked
from offerkit.core.state.topology import level_of
from offerkit.model.errors import quote
from offerkit.model.resources import GPU, format_amount

NEVER_FORMS = Blocked(
    "the gang can never fit: no set of nodes could take its minimum, even if empty",
    never=True,
    needs_node=True,
)


class _Verdict(NamedTuple):
    goal: Goal
    premises: object  # All else that it rests on.
    never: Blocked | None
    gave_up_at: float | None  # The budget, if that did not suffice.


class Gates:
    def __init__(self, cluster: ClusterState, filters: Pipeline, goals: Goals) -> None:
        self._cluster = cluster
        self._filters = filters
        self._goals = goals

    def blocked(self, ask: Ask) -> Blocked | None:
        """The first gate that is shut: a filter's, the gang's, the queue's, or that of `never`."""
        if blocked := self._waits_for_others(ask):
            return blocked
        limit = self.over_quota(ask)
        return limit if limit and limit.never else self.never(ask) or limit

    def filter_gate(self, ask: Ask) -> Blocked | None:
        """What keeps this ask off every node, though the rest of its gang might do without it."""
        return self._filters.gate(ask)

    def _waits_for_others(self, ask: Ask) -> Blocked | None:
        cause = ask.gang and ask.gang.gate(self._cluster.clock.now)
        return self._filters.gate(ask) or (Blocked(cause) if cause else None)

    def could_start(self, ask: Ask) -> bool:
        """Whether room, on the nodes and in its queue, is all that an ask may lack."""
        if not self._filters.eligibility(ask.group.shape).possible or self._waits_for_others(ask):
            return False
        blocked = self.blocked(ask)
        return not (blocked and blocked.never)

    # The queue's limits

    def over_quota(self, ask: Ask) -> Blocked | None:
        """Why the limits admit neither the ask nor, while that is forming, its gang."""
        queue = ask.run.queue
        if not queue.known:
            return Blocked(f"no queue is named {quote(queue.path)}", never=True, by_quota=True)
        if not queue.limited_by:
            return None
        goal, limits = self._goals.of(ask), list(limits_on(ask, self._cluster.clock.now))
        unused = [limit._replace(used=0, held=0) for limit in limits]
        if never := self._passed(goal, unused):
            return _never_within(goal, never)
        # Nominated room counts against the limits already.
        passed = [] if goal.nominated else self._passed(goal, limits)
        return Blocked(self.in_words(goal, passed), by_quota=True) if passed else None

    def limits_in_the_way(self, ask: Ask) -> list[Limit]:
        """Those that it would pass, with any that keeps it from only some of its GPU models."""
        goal, limits = self._goals.of(ask), limits_on(ask, self._cluster.clock.now)
        models = self._models(goal) if ask.run.queue.by_model else set()
        named = (each for each in limits if model_in(each.counted) in (None, *models))
        return [
            limit for limit in named if _wanted(goal, limit) > limit.left and not goal.nominated
        ]

    def _passed(self, goal: Goal, limits: list[Limit]) -> list[Limit]:
        passed = [limit for limit in limits if _wanted(goal, limit) > limit.left]
        by_model = {
            limit: model for limit in passed if (model := model_in(limit.counted)) is not None
        }
        if not by_model:
            return passed
        models = self._models(goal)
        size = gcd(*(ask.charge.get(GPU, 0) for ask in goal.asks))  # Each model is used in these.
        left = (
            min((each.left for each in by_model if by_model[each] == m), default=goal.charge[GPU])
            for m in models
        )
        enough = (
            not models
            or sum(amount // size * size for amount in left) >= goal.charge[GPU] // size * size
        )
        return [
            each
            for each in passed
            if each not in by_model or not (enough or by_model[each] not in models)
        ]

    def _models(self, goal: Goal) -> set[str]:
        """The GPU models of the nodes that the goal's GPUs could be on."""
        column = self._cluster.table.columns.attributes.field("gpu_model")
        shapes = [ask.group.shape for ask in goal.asks if GPU in ask.charge]
        usable = np.zeros(len(column.numbers), bool)
        for shape in shapes:
            usable[column.codes[self._filters.eligibility(shape).mask]] = True
        return {model for model, code in column.numbers.items() if usable[code]}

    @staticmethod
    def in_words(goal: Goal, limits: list[Limit]) -> str:
        def say(limit: Limit) -> str:
            text = f"it would pass {limit}"
            if limit.used + _wanted(goal, limit) <= limit.most:
                return f"{text}, with the place that is reserved for another ask"
            if limit.counted == APPLICATIONS:
                return f"queue {limit.level.path} is at its limit of {limit.most} {APPLICATIONS}"
            return text

        return "; ".join(map(say, limits)) + _as_counted(goal, limits)

    # Never

    def never(self, ask: Ask, steps: float = FIRST_BUDGET) -> Blocked | None:
        """Why the ask's gang could not form even on the empty cluster, if a search proves that."""
        gang = forming(ask)
        if gang is None:
            return None
        goal, known = self._goals.of(ask), gang.memo.get("verdict")
        premises = (
            self._cluster.table.version,
            self._cluster.settings,
            self._waived(goal, goal.ordered),
        )
        stands = known and known.premises == premises and known.goal.is_like(goal)
        if not (known and stands and (known.gave_up_at or steps) >= steps):
            never, gave_up = self._prove(goal, steps)
            known = _Verdict(goal, premises, never, steps if gave_up else None)
        gang.memo["verdict"] = verdict = _Verdict(goal, *known[1:])
        return verdict.never

    def _waived(self, goal: Goal, asks: list[Ask]) -> dict[Ask, list[DynamicFilter]]:
        gang, applying = goal.needs(goal.counts) if asks else [], self._filters.applying
        return {ask: [f for f in applying(ask) if not f.proves_never(ask, gang)] for ask in asks}

    def _prove(self, goal: Goal, steps: float) -> tuple[Blocked | None, bool]:
        def when_vacant() -> Outcome:
            return plan(goal, VacantView(self._cluster, self._filters, waived), Budget(steps))

        if fits_when_vacant(self._cluster, self._filters, goal):
            return None, False
        waived, lead = self._waived(goal, goal.asks), goal.asks[0]
        if (outcome := when_vacant()).plan or outcome.gave_up:
            return None, outcome.gave_up
        if lead.run.queue.limited_by:
            for ask, filters in waived.items():
                filters += [each for each in self._filters.applying(ask) if isinstance(each, Quota)]
            if when_vacant().plan:
                limits = limits_on(lead, self._cluster.clock.now)
                models = (None, *self._models(goal))
                binding = [
                    each
                    for each in limits
                    if model_in(each.counted) in models and each.counted != APPLICATIONS
                ]
                return _never_within(
                    goal, [each for each in binding if _wanted(goal, each) > each.most] or binding
                ), False
        if lead.topology and (label := lead.topology.required):
            able = able_domains(self._filters, lead, level_of(self._cluster, label))
            if len(lead.run.asks) > 1 and (~able).sum() > 1:  # One is that of the unlabelled nodes.
                label += " with a node for each of its groups"
            return NEVER_FORMS._replace(text=NEVER_FORMS.text.replace("set of nodes", label)), False
        if isinstance(gang := lead.gang, NamedGang) and gang.rest():
            text = NEVER_FORMS.text.replace("its minimum,", gang.in_words())
            return NEVER_FORMS._replace(text=text), False
        return NEVER_FORMS, False


def _wanted(goal: Goal, limit: Limit) -> int:
    """What the goal takes of what a limit counts, if all its GPUs were of that limit's model."""
    if limit.counted == APPLICATIONS:
        return 1
    return goal.charge.get(resource_in(limit.counted), 0)


def _as_counted(goal: Goal, limits: list[Limit]) -> str:
    """Why a limit on GPUs applies to what asks for parts of them, or has claims of no one size."""
    parts = [
        f"one {name} counts as {format_amount(GPU, worth)} gpu"
        for name, worth in goal.asks[0].run.queue.gpu_equivalents.worth.items()
        if name in goal.charge
    ]
    most = {a.demand.shape.rules.claimed_gpu: a.demand.amounts.get(GPU, 0) for a in goal.asks}
    if unsure := max((amount for amount, least in most.items() if amount > least), default=0):
        parts.append(f"its claims can come to {format_amount(GPU, unsure)} gpu")
    applies = parts and any(resource_in(limit.counted) == GPU for limit in limits)
    return f" ({', '.join(parts)})" if applies else ""


def _never_within(goal: Goal, limits: list[Limit]) -> Blocked:
    listed = " and ".join(map(str, limits))
    return Blocked(
        f"it can never fit in {listed}{_as_counted(goal, limits)}", never=True, by_quota=True
    )
