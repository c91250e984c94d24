"""The smallest changes that would start an ask now. A trial placement proves each."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from offerkit.core.engine.wiring import Wiring
from offerkit.core.place.budget import Budget
from offerkit.core.place.free import FreeView
from offerkit.core.place.goal import Goal
from offerkit.core.place.planner import plan
from offerkit.core.state.asks import Ask
from offerkit.core.state.gangs import SubmittedGang, forming
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.limit_holds import holds_of
from offerkit.model.applications import Group
from offerkit.model.durations import show_duration
from offerkit.model.ports import ANY_PORT
from offerkit.model.resources import CPU, GPU, MILLI, is_bytes, say_amount, show_amount
from offerkit.model.selectors import Toleration
from offerkit.model.shapes import Topology, make_shape

_MOST = 4
_TAINTS_TRIED = 5
_RULES_TRIED = 64
_STEPS = 40  # For each trial. Below the first budget, so that a real search finds what a trial has.
# How large a change counts as, beside the share by which an amount is cut.
_OF_A_LIMIT, _OF_A_RULE = 0.3, 0.6


class Variant(NamedTuple):
    """The ask's group with one change."""

    size: float
    text: str
    group: Group
    drops_selection: bool = False  # It is left out where dropping one requirement is enough.


def _step(name: str, amount: int) -> int:
    """The multiple in which a lower amount is suggested, so that it is a round one."""
    if name == GPU:
        return MILLI if amount >= MILLI else 50
    if name == CPU:
        return MILLI if amount > MILLI else 100
    return 1 if not is_bytes(name) else 1 << 30 if amount > 1 << 30 else 1 << 20


def _with_amounts(group: Group, amounts: dict[str, int]) -> Group:
    shape = group.shape
    return replace(
        group, shape=make_shape(dict(shape.resources) | amounts, dict(shape.ports), shape.rules)
    )


def _with_rules(group: Group, text: str, **fields: Any) -> Variant:
    shape = replace(group.shape, rules=replace(group.shape.rules, **fields))
    return Variant(_OF_A_RULE, text, replace(group, shape=shape))


def _without_a_rule(group: Group) -> Iterator[Variant]:
    rules = group.shape.rules
    for place, terms in enumerate(rules.node_terms):
        before, after = rules.node_terms[:place], rules.node_terms[place + 1 :]
        for item in terms[0] if len(terms) == 1 else ():
            rest = tuple(other for other in terms[0] if other != item)
            kept = ((rest,),) if rest else ()
            yield _with_rules(group, f"without {item}", node_terms=(*before, *kept, *after))
        if len(terms) != 1 or len(terms[0]) > 1:
            variant = _with_rules(group, "without its node selection", node_terms=(*before, *after))
            yield variant._replace(drops_selection=True)
    for constraint in rules.constraints:
        others = tuple(other for other in rules.constraints if other != constraint)
        yield _with_rules(group, f"without the constraint {constraint}", constraints=others)
    if rules.topology and (label := rules.topology.required):
        topology = Topology(None, rules.topology.preferred or label)
        yield _with_rules(group, f"without requiring one {label}", topology=topology)
    for text, key, nothing in (
        ("with any GPU model", "gpu_models", ()),
        ("without max_per_node", "max_per_node", None),
        ("without its pod affinity", "affinity", ()),
        ("without its pod anti-affinity", "anti_affinity", ()),
        ("without its topology spread", "spread", ()),
        ("without its host ports", "host_ports", ()),
    ):
        if getattr(rules, key):
            yield _with_rules(group, text, **{key: nothing})


class Suggestions:
    def __init__(self, wiring: Wiring, ask: Ask) -> None:
        self._wiring = wiring
        self._cluster = wiring.cluster
        self._ask = ask
        self._group = ask.group
        gang = forming(ask)
        self._needs, self._least = (gang.needs(), gang.missing()) if gang else ([(ask, 1)], 1)
        own = self._cluster.holds.reservation_of(ask)
        # A changed application is submitted anew, and others would take its place under a limit.
        rivals = wiring.pending.limited_by(ask.run.queue.limited_by or ask.run.queue)
        self._keeps_place = all(each.run is ask.run for rival in rivals for each in rival.asks)
        columns = self._cluster.table.columns
        lost = own.members if own and self._is_contested(own) else ()
        self._among = columns.offered & ~columns.only(lost)
        if lost and not self._keeps_place:  # Whoever takes them may use up the limit too.
            self._among = columns.only([])
        for rival in rivals if holds_of(ask) else ():  # Its place keeps these off the nodes.
            if (head := rival.asks[0]).run is not ask.run:
                mask = wiring.filters.eligibility(head.group.shape).mask
                self._among &= ~columns.fitting(columns.available, head.demand, mask)

    def _is_contested(self, reservation: ReservationGroup) -> bool:
        """Whether another ask could take the room while a changed application is submitted anew."""
        own, filters = {ask for ask, _ in self._needs}, self._wiring.filters
        heads = (each.asks[0] for each in self._wiring.pending if each.asks[0] not in own)
        return any(
            node.available.fits(head.demand)
            and filters.eligibility(head.group.shape).mask[node.row]
            for head in heads
            for node in reservation.members
        )

    def best(self) -> list[Variant]:
        """The smallest changes that would start the ask now."""
        gang = self._ask.gang
        if self._ask.nomination or (gang and gang.gate(self._cluster.clock.now)):
            return []
        if self._starts(self._group):
            return []
        found = list(self._less_of_one()) or list(self._less_of_all())
        found += [*self._smaller_gang(), *(v for v in self._others() if self._starts(v.group))]
        terms = self._group.shape.rules.node_terms
        if any(not v.drops_selection and v.group.shape.rules.node_terms != terms for v in found):
            found = [variant for variant in found if not variant.drops_selection]
        return sorted(found, key=lambda variant: variant.size)[:_MOST]

    def _ask_for(self, group: Group) -> Ask:
        ask = Ask(self._ask.run, group, 0, self._ask.workload)
        ask.per_node, ask.named_gang = dict(self._ask.per_node), self._ask.named_gang
        return ask

    def _goal(self, changed: Ask) -> Goal:
        def is_changed(ask: Ask) -> bool:
            return (ask.group.name, ask.group.shape) == (self._group.name, self._group.shape)

        fewer = self._group.min - changed.group.min
        needs = [(changed, n - fewer) if is_changed(ask) else (ask, n) for ask, n in self._needs]
        return self._wiring.goals.make(needs, self._least - fewer)

    def _starts(self, group: Group) -> bool:
        changed = self._ask_for(group)
        with self._cluster.holds.lending(self._ask, changed, self._keeps_place):
            view = FreeView(self._wiring.free, self._among)
            return bool(plan(self._goal(changed), view, Budget(_STEPS)).plan)

    def nodes_for(self, group: Group) -> int:
        """On how many nodes one executor of the changed group would fit."""
        changed, free = self._ask_for(group), self._wiring.free
        with self._cluster.holds.lending(self._ask, changed, self._keeps_place):
            among = self._wiring.filters.passing(changed) & self._among
            return int(free.fitting(changed, among, free.view(changed)).sum())

    def _most(self, choices: range, make: Callable[[int], Group]) -> int | None:
        """The highest choice that starts. A search by halves ends on one that it has tried."""
        if not (choices and self._starts(make(choices[0]))):
            return None
        return choices[bisect_left(choices, True, 1, key=lambda n: not self._starts(make(n))) - 1]

    def _asked(self) -> dict[str, int]:
        """The amounts that its owner could lower. The GPU of claims is only a bound."""
        shape = self._group.shape
        return {n: a for n, a in shape.resources if not (n == GPU and shape.rules.claimed_gpu)}

    def _less_of_one(self) -> Iterator[Variant]:
        for name, asked in self._asked().items():

            def make(amount: int, name: str = name) -> Group:
                return _with_amounts(self._group, {name: amount})

            if most := self._most(range(_step(name, asked), asked, _step(name, asked)), make):
                text = f"{say_amount(name, most)} instead of {show_amount(name, asked)}"
                yield Variant(1 - most / asked, text, make(most))

    def _less_of_all(self) -> Iterator[Variant]:
        asked = self._asked()

        def cut(percent: int) -> dict[str, int]:
            steps = {name: _step(name, amount) for name, amount in asked.items()}
            less = {
                name: max(asked[name] * percent // 100 // s, 1) * s for name, s in steps.items()
            }
            return {name: amount for name, amount in less.items() if amount < asked[name]}

        if most := self._most(range(1, 100), lambda n: _with_amounts(self._group, cut(n))):
            text = " and ".join(
                f"{say_amount(name, amount)} instead of {show_amount(name, asked[name])}"
                for name, amount in cut(most).items()
            )
            yield Variant(1 - most / 100, text, _with_amounts(self._group, cut(most)))

    def _smaller_gang(self) -> Iterator[Variant]:
        ask, group = self._ask, self._group
        if isinstance(forming(ask), SubmittedGang):
            choices = range(ask.active + ask.done + 1, group.min)
            if most := self._most(choices, lambda least: replace(group, min=least)):
                text = f"a min of {most} instead of {group.min}"
                yield Variant(1 - most / group.min, text, replace(group, min=most))

    def _others(self) -> Iterator[Variant]:
        group, shape, rules = self._group, self._group.shape, self._group.shape.rules
        yield from islice(_without_a_rule(group), _RULES_TRIED)
        keys = {t.key for node in self._cluster.table.nodes.values() for t in node.node.taints}
        for key in sorted(keys)[:_TAINTS_TRIED]:
            tolerations = (*rules.tolerations, Toleration(key, "Exists"))
            yield _with_rules(group, f"tolerating the taint {key}", tolerations=tolerations)
        if self._ask.demand.fixed_ports:
            changed = replace(shape, ports=tuple((name, ANY_PORT) for name, _ in shape.ports))
            yield Variant(_OF_A_LIMIT, "with 0 for its fixed ports", replace(group, shape=changed))
        window = self._wiring.free.backfill_window(self._ask) - group.grace_period
        if (limit := (window - 60) // 60 * 60) > 0:  # A minute in hand, to submit it in.
            limit = limit // 3600 * 3600 if limit > 86400 else limit
            text = f"with a max_runtime of {show_duration(limit)}, as backfill"
            yield Variant(_OF_A_LIMIT, text, replace(group, max_runtime=limit))
