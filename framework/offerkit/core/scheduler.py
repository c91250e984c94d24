"""The way into the core: events and requests go in; records, commands and a wake-up come out.

Nothing outside the core imports any other of its modules.
"""

from collections.abc import Iterable, Sequence

import msgspec

from offerkit.core.engine import checkpoint
from offerkit.core.engine.cluster_view import ClusterView
from offerkit.core.engine.containment import Containment, arguments
from offerkit.core.engine.engine import Engine, Step
from offerkit.core.engine.line_view import LineView
from offerkit.core.engine.node_view import NodeView, WorkView
from offerkit.core.engine.queue_view import QueueView
from offerkit.core.explain.explanation import Explainer
from offerkit.core.explain.forecast import Projection, ShouldStop, offer_of
from offerkit.core.explain.views import Views
from offerkit.core.explain.what_if import Question
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.events import Event
from offerkit.model.explanations import Explanation, in_words
from offerkit.model.requests import Request
from offerkit.model.settings import Settings
from offerkit.model.state import State

__all__ = [
    "ClusterView",
    "Containment",
    "Core",
    "LineView",
    "NodeView",
    "Question",
    "QueueView",
    "ShouldStop",
    "Step",
    "Views",
    "WorkView",
    "arguments",
    "offer_of",
]


class Core:
    """The scheduler. With `paused`, it keeps its accounts and launches nothing."""

    def __init__(
        self, settings: Settings, capabilities: Capabilities, paused: bool = False
    ) -> None:
        self._engine = Engine(settings, capabilities, paused)
        self.view = Views(self._engine.wiring)

    def restore(self, state: State) -> None:
        """Goes on from a state, whose records it takes over. It comes before the first step."""
        checkpoint.load(self._engine.wiring, state)

    def resume(self, state: State, report: Iterable[Event]) -> Step:
        """The first step after `restore`, where the cluster reports just what `state` describes."""
        return self._engine.resume(state, report)

    def step(self, inputs: Iterable[Event | Request], now: float) -> Step:
        """Applies the inputs and runs one cycle. A core that raises here must be replaced."""
        return self._engine.step(inputs, now)

    def next_sequence(self) -> int:
        """The sequence number of a run that is about to be submitted."""
        return self._engine.wiring.runs.next_sequence()

    def check(self, application: Application) -> None:
        """Raises `InputError` for what it could never take. Any thread may call this."""
        self._engine.inputs.check(application)

    def explain(self, names: Sequence[str]) -> list[Explanation]:
        """Why these wait now, without the forecast that a `Question` adds. It changes nothing."""
        wiring = self._engine.wiring
        cluster = wiring.cluster
        if names and cluster.capabilities.exclusive_offers:
            # Between offers no node has room. A copy takes the last known room for free.
            state = msgspec.json.decode(msgspec.json.encode(self.view.state(0)), type=State)
            wiring = Projection(state, cluster.settings, cluster.capabilities, paused=True).wiring
        explainer = Explainer(wiring)
        return [in_words(explainer.explain(*explainer.find(name))[0]) for name in names]
