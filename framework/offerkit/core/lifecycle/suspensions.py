"""The applications and pods that the core has failed on. Users know them as set aside.

Their executors that are on a node stay there and are accounted for. The rest stay pending, and no
filter or policy sees them. `engine/containment` decides who is listed.
"""

from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.outbox import Outbox
from offerkit.model.outside import Workload
from offerkit.model.pipelines import why_held
from offerkit.model.runs import Run
from offerkit.model.state import State


def application_key(of: Run | Workload) -> str:
    """The key of a whole application. A single pod's key is its id."""
    if isinstance(of, Workload):
        return f"pods of {of.identity.namespace}/{of.application}"
    return f"pods of {of.application.namespace}/{of.outside}" if of.outside else of.id


class Suspensions:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.reasons: dict[str, str] = {}  # By key.

    def dump(self, state: State) -> None:
        state.suspended = self.reasons

    def load(self, state: State) -> None:
        """Shares the state's own map, so that whoever loaded it sees entries go."""
        self.reasons = state.suspended

    def reason_for(self, run: Run, workload: Workload | None = None) -> str | None:
        if not self.reasons:
            return None
        own = self.reasons.get(workload.id) if workload else None
        return own or self.reasons.get(application_key(run))

    def show(self, run: LiveRun) -> None:
        """Puts what holds a live run back in its record, where `status` reads it."""
        record = run.record
        reason = next((ask.suspended for ask in run.asks.values() if ask.suspended), None)
        reason = reason or why_held(record)
        if record.ended is None and record.reason != reason:
            record.reason = reason
            self._outbox.record(record)

    def forget_pod(self, ask: Ask) -> None:
        if ask.suspended:
            self.reasons.pop(ask.id, None)
            self.show(ask.run)

    def forget_run(self, run: LiveRun) -> None:
        if self.reasons:
            self.reasons.pop(application_key(run.record), None)
