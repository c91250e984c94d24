"""Why pods are still being created. A kubelet tells of a failed mount only in events."""

import logging
import time
from functools import partial

from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.news import join
from offerkit_kubernetes.shared import Shared

log = logging.getLogger(__name__)

_EVERY = 5.0  # Seconds before a pod is asked about, and between two reads of a namespace.
_TROUBLES = (
    *("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox"),
    *("NetworkNotReady", "FailedPrepareDynamicResources"),
)
_PROGRESS = ("Pulling", "SuccessfulAttachVolume")
# A selector cannot list the reasons that are wanted, only leave out the commonest others.
_UNWANTED = ("Scheduled", "FailedScheduling", "Pulled", "Created", "Started", "Killing")
_SELECTOR = ",".join(["involvedObject.kind=Pod", *(f"reason!={each}" for each in _UNWANTED)])


def _order(event: Raw) -> tuple[str, bool]:
    when = event.get("lastTimestamp") or event.get("eventTime") or ""
    return when, event["reason"] in _PROGRESS


class Causes:
    """It polls, since the API server keeps no cache from which to watch events."""

    def __init__(self, api: Api, shared: Shared) -> None:
        self._api = api
        self._shared = shared
        self._next = 0.0
        self._reading: set[str] = set()
        self._has_complained = False

    def tick(self) -> None:
        view, now = self._shared.view, time.monotonic()
        if now < self._next:
            return
        slow = (uid for uid, since in view.teller.creating.items() if since + _EVERY <= now)
        for namespace in {view.pods[uid].namespace for uid in slow} - self._reading:
            self._next = now + _EVERY
            self._reading.add(namespace)
            self._shared.add(partial(self._read, namespace), chore=True)

    def _read(self, namespace: str) -> None:
        try:
            events = self._api.call("GET", path_of("events", namespace), fieldSelector=_SELECTOR)
        except ApiError as error:
            if not self._has_complained:
                log.warning("cannot read why pods are slow to start: %s", error)
            self._has_complained = True
            return
        finally:
            self._reading.discard(namespace)
        telling = (e for e in events["items"] or () if e.get("reason") in (*_TROUBLES, *_PROGRESS))
        latest = {e["involvedObject"].get("uid"): e for e in sorted(telling, key=_order)}
        with self._shared.changing() as view:
            for uid in latest.keys() & view.teller.creating.keys():
                view.teller.causes.pop(uid, None)
                if (event := latest[uid])["reason"] in _TROUBLES:
                    view.teller.causes[uid] = join(event["reason"], event.get("message"))
                view.teller.tell(uid)
