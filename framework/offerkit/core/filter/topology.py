"""`topology.required`: all of an application in one domain, such as a rack."""

from collections.abc import Hashable, Iterator

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, Slots, StaticFilter
from offerkit.core.filter.domains import Numbers
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.attributes import Level
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.core.state.topology import domains_of_run, is_placed, level_of


class HasDomain(StaticFilter):
    reason = Reason("no-domain", "without the label {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if (topology := demand.shape.rules.topology) and topology.required:
            yield Check(self.attributes.has_label(topology.required), topology.required)


class OneDomain(DynamicFilter):
    """The first executor may go to any domain, and the rest must follow it."""

    reason = Reason("domain", "outside its {}", remote=True)
    unblocked_by = frozenset()  # `Accounts` has the run's asks tried again when any of it leaves.
    reaches_far = False
    monotone = True
    rules = ("topology",)

    def applies(self, ask: Ask) -> bool:
        return ask.topology is not None and ask.topology.required is not None

    def _level(self, ask: Ask) -> Level:
        assert ask.topology and ask.topology.required
        return level_of(self.cluster, ask.topology.required)

    def checks(self, ask: Ask) -> Iterator[Check]:
        if is_placed(ask):
            level = self._level(ask)
            inside = domains_of_run(self.cluster, ask, level)
            names = " or ".join(level.names[code] for code in inside.nonzero()[0].tolist())
            yield Check(inside[level.codes], f"{level.label} {names}".rstrip())

    def key(self, ask: Ask) -> Hashable:
        return ask.run

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER if is_placed(ask) else 1

    def cap(self, ask: Ask, slots: Slots) -> int:
        return ANY_NUMBER if is_placed(ask) else int(self._level(ask).sums(slots).max())

    def traits(self, ask: Ask) -> list[Numbers]:
        return [self._level(ask).codes]

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        """Only while none of it runs, since it may choose another domain once all has ended."""
        return not is_placed(ask)

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False  # No application evicts its own.
