"""The smallest changes that would start an ask now. A trial placement proves each."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from offerkit.core.asks import Ask, Needs
from offerkit.core.claims import Claim
from offerkit.core.gangs import SubmittedGang, forming, needs_of
from offerkit.core.parts import Parts
from offerkit.model.applications import Group
from offerkit.model.durations import show_duration
from offerkit.model.ports import ANY_PORT
from offerkit.model.resources import CPU, GPU, MILLI, is_bytes, say_amount, show_amount
from offerkit.model.selectors import Toleration
from offerkit.model.shapes import Rules, make_shape

_NO_SELECTION = "without its node selection"
_MOST = 4
_TAINTS_TRIED = 5
# How large a change counts as, beside the share by which an amount is cut.
_OF_A_LIMIT, _OF_A_RULE = 0.3, 0.6


class Change(NamedTuple):
    size: float
    text: str
    group: Group


def _step(name: str, amount: int) -> int:
    """Suggested amounts are round."""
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


def _rule_changes(rules: Rules) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, terms in enumerate(rules.node_terms):
        before, after = rules.node_terms[:place], rules.node_terms[place + 1 :]
        for item in terms[0] if len(terms) == 1 else ():
            rest = tuple(other for other in terms[0] if other != item)
            kept = ((rest,),) if rest else ()
            yield f"without {item}", {"node_terms": (*before, *kept, *after)}
        if len(terms) != 1 or len(terms[0]) > 1:
            yield _NO_SELECTION, {"node_terms": (*before, *after)}
    for constraint in rules.constraints:
        others = tuple(other for other in rules.constraints if other != constraint)
        yield f"without the constraint {constraint}", {"constraints": others}
    for text, key, nothing in (
        ("with any GPU model", "gpu_models", ()),
        ("without max_per_node", "max_per_node", None),
        ("without its pod affinity", "affinity", ()),
        ("without its pod anti-affinity", "anti_affinity", ()),
        ("without its topology spread", "spread", ()),
        ("without its host ports", "host_ports", ()),
    ):
        if getattr(rules, key):
            yield text, {key: nothing}


class Changes:
    def __init__(self, parts: Parts, ask: Ask) -> None:
        self._parts = parts
        self._ask = ask
        self._group = ask.group
        self._claim = parts.reservations.claim_of(ask)
        lost = self._claim.holds if self._claim and self._is_contested(self._claim) else []
        self._among = parts.table.offered & parts.table.all_but(hold.node for hold in lost)

    def _is_contested(self, claim: Claim) -> bool:
        """A changed application is submitted anew, and another ask could take its room first."""
        own, filters = {ask for ask, _ in needs_of(self._ask)}, self._parts.filters
        heads = (line.asks[0] for line in self._parts.lines if line.asks[0] not in own)
        return any(
            hold.node.room.fits(head.demand) and filters.eligibility(head).mask[hold.node.row]
            for head in heads
            for hold in claim.holds
        )

    def best(self) -> list[Change]:
        gang = self._ask.gang
        if self._ask.promised or (gang and gang.gate(self._parts.journal.now)):
            return []
        if self._starts(self._group):
            return []
        found = list(self._less_of_one()) or list(self._less_of_all())
        found += [*self._smaller_gang(), *(c for c in self._others() if self._starts(c.group))]
        terms = self._group.shape.rules.node_terms
        if any(c.text != _NO_SELECTION and c.group.shape.rules.node_terms != terms for c in found):
            found = [change for change in found if change.text != _NO_SELECTION]
        return sorted(found, key=lambda change: change.size)[:_MOST]

    def _stand_in(self, group: Group) -> Ask:
        ask = Ask(self._ask.run, group, 0, self._ask.workload)
        ask.per_node = dict(self._ask.per_node)
        return ask

    def _needs(self, changed: Ask) -> Needs:
        def is_changed(ask: Ask) -> bool:
            return (ask.group.name, ask.group.shape) == (self._group.name, self._group.shape)

        fewer = self._group.min - changed.group.min
        return [
            (changed, count - fewer) if is_changed(ask) else (ask, count)
            for ask, count in needs_of(self._ask)
        ]

    def _as_owner(self, changed: Ask, look: Callable[[], int]) -> int:
        claim = self._claim
        if claim is None:
            return look()
        owner, claim.owner = claim.owner, changed.gang or changed
        try:
            return look()
        finally:
            claim.owner = owner

    def _starts(self, group: Group) -> bool:
        changed, planner = self._stand_in(group), self._parts.planner
        return bool(
            self._as_owner(
                changed, lambda: bool(planner.plan_gang(self._needs(changed), self._among))
            )
        )

    def nodes_for(self, group: Group) -> int:
        changed, parts = self._stand_in(group), self._parts
        among = parts.filters.passing(changed) & self._among
        return self._as_owner(
            changed,
            lambda: int(parts.planner.fitting(changed, among, parts.planner.view(changed)).sum()),
        )

    def _most(self, choices: range, make: Callable[[int], Group]) -> int | None:
        """The highest choice that starts. A search by halves ends on one that it has tried."""
        if not (choices and self._starts(make(choices[0]))):
            return None
        return choices[bisect_left(choices, True, 1, key=lambda n: not self._starts(make(n))) - 1]

    def _less_of_one(self) -> Iterator[Change]:
        for name, asked in self._group.shape.resources:

            def make(amount: int, name: str = name) -> Group:
                return _with_amounts(self._group, {name: amount})

            if most := self._most(range(_step(name, asked), asked, _step(name, asked)), make):
                text = f"{say_amount(name, most)} instead of {show_amount(name, asked)}"
                yield Change(1 - most / asked, text, make(most))

    def _less_of_all(self) -> Iterator[Change]:
        asked = dict(self._group.shape.resources)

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
            yield Change(1 - most / 100, text, _with_amounts(self._group, cut(most)))

    def _smaller_gang(self) -> Iterator[Change]:
        ask, group = self._ask, self._group
        if isinstance(forming(ask), SubmittedGang):
            choices = range(ask.up + ask.finished + 1, group.min)
            if most := self._most(choices, lambda least: replace(group, min=least)):
                text = f"a min of {most} instead of {group.min}"
                yield Change(1 - most / group.min, text, replace(group, min=most))

    def _others(self) -> Iterator[Change]:
        group, shape, rules = self._group, self._group.shape, self._group.shape.rules
        changes = list(_rule_changes(rules))
        keys = {taint.key for node in self._parts.table.rows for taint in node.node.taints}
        for key in sorted(keys)[:_TAINTS_TRIED]:
            tolerations = (*rules.tolerations, Toleration(key, "Exists"))
            changes.append((f"tolerating the taint {key}", {"tolerations": tolerations}))
        for text, fields in changes:
            changed = replace(shape, rules=replace(rules, **fields))
            yield Change(_OF_A_RULE, text, replace(group, shape=changed))
        if self._ask.demand.fixed_ports:
            changed = replace(shape, ports=tuple((name, ANY_PORT) for name, _ in shape.ports))
            yield Change(_OF_A_LIMIT, "with 0 for its fixed ports", replace(group, shape=changed))
        window = self._parts.planner.backfill_window(self._ask) - group.grace_period
        if (limit := (window - 60) // 60 * 60) > 0:  # A minute in hand, to submit it in.
            limit = limit // 3600 * 3600 if limit > 86400 else limit
            text = f"with a max_runtime of {show_duration(limit)}, as backfill"
            yield Change(_OF_A_LIMIT, text, replace(group, max_runtime=limit))
