"""Keeping a core running. One whose step raises is replaced by a new one, from the stored state."""

import logging
import time
from collections.abc import Sequence

from offerkit.core.scheduler import Containment, Core, Step, arguments
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import DeclineOffers
from offerkit.model.errors import InputError
from offerkit.model.events import Event
from offerkit.model.nodes import Offer
from offerkit.model.requests import Request, Submit
from offerkit.model.settings import Settings
from offerkit.model.state import Record, State
from offerkit.service.mirror import Mirror
from offerkit.service.store import RecordStore

log = logging.getLogger(__name__)

Inputs = Sequence[Event | Request]

# So many failures that nothing can be blamed for, within so many seconds, stop the server.
_MOST_UNEXPLAINED, _WITHIN = 3, 60.0


class Supervisor:
    """Steps the core, and after a failure a new one with the same inputs.

    That is safe because a failed step has stored and sent nothing.
    """

    def __init__(
        self,
        store: RecordStore,
        settings: Settings,
        capabilities: Capabilities,
        paused: bool,
        now: float,
    ) -> None:
        self._store = store
        self._settings = settings
        self._capabilities = capabilities
        self._paused = paused
        self._mirror = Mirror(capabilities.exclusive_offers)
        self._containment = Containment()
        self._unsaved: list[Record] = []  # What expelling someone has changed.
        self._ignored: list[Event | Request] = []  # What the core has failed on in this step.
        self._unexplained: list[float] = []
        self.failures = 0
        self.core = self._restore(None, (), now)[0]

    def step(self, inputs: Inputs, now: float) -> Step:
        if self._containment.expelled:
            inputs = list(filter(self._containment.admits, inputs))
        try:
            step = self.core.step(inputs, now)
        except Exception as error:
            step = self._step_anew(error, inputs, now)
            inputs = self._drop_ignored(inputs, step)
        self._mirror.follow(inputs, step.commands)
        self._settings = self.core.view.settings
        step.records[:0], self._unsaved = self._unsaved, []
        return step

    def _restore(self, error: Exception | None, inputs: Inputs, now: float) -> tuple[Core, State]:
        """A new core with the stored state, once whoever caused `error` has been dealt with."""
        while True:
            state = self._store.load(now)
            if error:
                self._blame(error, state, inputs)
            self._unsaved = self._containment.apply(state)
            core = Core(self._settings, self._capabilities, self._paused)
            try:
                core.restore(state)
            except Exception as again:
                if isinstance(again, LookupError) and not self._containment.has_suspect(again):
                    raise self._store.damaged("its records disagree") from None
                error = again
            else:
                return core, state

    def _step_anew(self, error: Exception, inputs: Inputs, now: float) -> Step:
        while True:
            core, state = self._restore(error, inputs, now)
            ignored = set(map(id, self._ignored))
            told = (*self._mirror.events(state.workload_ids()), *inputs)
            # A submission is stored before its step, so the new core has it already.
            kept = [i for i in told if id(i) not in ignored and not isinstance(i, Submit)]
            try:
                step = core.step(filter(self._containment.admits, kept), now)
                break
            except Exception as again:
                error = again
        self.core, replies = core, iter(step.replies)
        refusal = InputError("the scheduler failed on this request; see the server's log")
        step.replies = [
            item.run
            if isinstance(item, Submit)
            else refusal
            if id(item) in ignored
            else next(replies)
            for item in inputs
            if isinstance(item, Request)
        ]
        return step

    def _drop_ignored(self, inputs: Inputs, step: Step) -> Inputs:
        """Returns the inputs that the core took. An exclusive offer that it did not goes back."""
        ignored, self._ignored = self._ignored, []
        self._mirror.forget(ignored)
        for item in ignored if self._capabilities.exclusive_offers else ():
            if isinstance(item, Offer):
                refusal = self._settings.offers.short_refusal
                step.commands.append(DeclineOffers(item.node, (item.id,), refusal))
        return [item for item in inputs if all(item is not other for other in ignored)]

    def _blame(self, error: Exception, state: State, inputs: Inputs) -> None:
        """Suspends an application or a pod, or else ignores an input. Raises to give up."""
        self.failures += 1
        verdict = self._containment.blame(error, state, inputs)
        if verdict is None:
            given = set(map(id, arguments(error)))
            told = (*inputs, *self._mirror.events(frozenset()))
            moment = time.monotonic()
            self._unexplained = [at for at in self._unexplained if at > moment - _WITHIN]
            culprit = next((i for i in told if id(i) in given and not isinstance(i, Submit)), None)
            if culprit is not None and self._unexplained:
                self._ignored.append(culprit)
                verdict = f"one {type(culprit).__name__} is ignored, as the scheduler failed on it"
            elif len(self._unexplained) + 1 >= _MOST_UNEXPLAINED:
                raise error
            else:
                self._unexplained.append(moment)
                verdict = "the scheduler failed, and goes on from its stored state"
        log.error("%s", verdict, exc_info=error)
