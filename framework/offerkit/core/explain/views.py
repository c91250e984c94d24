"""The core's reads, with an explanation that needs no copy and has no forecast."""

from collections.abc import Iterator

from offerkit.core.engine import views
from offerkit.core.engine.checkpoint import taken_of
from offerkit.core.explain.explanation import Explainer
from offerkit.core.explain.forecast import offer_of
from offerkit.core.lifecycle.foreign_use import overstates_room, tells_of_others
from offerkit.core.state.nodes import NodeState
from offerkit.model.explanations import Explanation, Start
from offerkit.model.nodes import Offer
from offerkit.model.state import Taken

_NO_FORECAST = "unknown: the line is too long for a forecast"


class Views(views.Views):
    @property
    def busyness(self) -> int:
        """Nodes times waiting asks. A forecast's steps take the longer, the higher this is."""
        return len(self._cluster.table.nodes) * sum(self._wiring.pending.priorities.values())

    def explain_at_once(self, name: str, now: float) -> Explanation | None:
        """What a `Question` says before its forecast. `None` where only a copy can tell."""
        cluster, explainer = self._cluster, Explainer(self._wiring)
        if cluster.table.divided or cluster.accounts.pools.are_named or not self.ready:
            return None
        run, ask = explainer.find(name)
        now = max(now, cluster.clock.now)
        room_age, offers = self._wiring.offers.room_age(now), dict(self._better_guesses())
        with self._wiring.free.transaction() as transaction:
            transaction.on_undo(cluster.clock.assume(now), *cluster.assume.offered(offers))
            explanation, asks = explainer.explain(run, ask)
        for ask, waiting in asks.items():
            held = ask.workload and ask.workload.held
            if not (held or waiting.start.never or waiting.start.seconds is not None):
                waiting.start = Start(_NO_FORECAST)
        explanation.room_age = room_age
        return explanation

    def _better_guesses(self) -> Iterator[tuple[NodeState, Offer]]:
        """The offer that a copy would get, of each node whose last known room is missing or off."""
        exclusive = self._cluster.capabilities.exclusive_offers
        for node in self._cluster.table.columns.rows:
            if not tells_of_others(node, exclusive):
                yield node, offer_of(node.node, Taken())
            elif exclusive and overstates_room(node):
                yield node, offer_of(node.node, taken_of(node))
