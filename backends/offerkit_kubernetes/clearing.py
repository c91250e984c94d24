"""Deleting our pods that have ended, once their logs have been kept for long enough."""

import heapq
import time
from functools import partial

from offerkit.model.commands import ATTEMPT_LABELS
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Api
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.stopping import delete_pod, stop_other_containers

_CLEAR_AGAIN_AFTER = 60.0

Kind = tuple[str, ExecutorState]  # A run, and how its pod ended.


class Clearing:
    """Its methods are called with the view locked."""

    def __init__(self, api: Api, shared: Shared, settings: KubernetesSettings) -> None:
        self._api = api
        self._shared = shared
        self._most = settings.keep_pods_per_run
        self._keep = {
            ExecutorState.FINISHED: settings.keep_finished_pods,
            ExecutorState.FAILED: settings.keep_failed_pods,
        }
        self._due: list[tuple[float, str, Kind]] = []
        self._kept: dict[Kind, dict[str, float]] = {}  # When each is due, by uid.

    def add(self, pod: Pod, state: ExecutorState) -> None:
        keep = self._keep.get(state, 0)
        if pod.phase not in ENDED:
            if pod.presence.terminating:
                return
            self._shared.add(partial(stop_other_containers, self._api, pod))
            keep = max(keep, _CLEAR_AGAIN_AFTER)
        kind = (dict(pod.presence.identity.labels).get(ATTEMPT_LABELS[0], ""), state)
        kept = self._kept.setdefault(kind, {})
        kept[pod.uid] = (pod.finished_at or time.time()) + keep
        heapq.heappush(self._due, (kept[pod.uid], pod.uid, kind))
        if len(kept) > self._most:
            del kept[oldest := min(kept, key=kept.__getitem__)]
            heapq.heappush(self._due, (0.0, oldest, kind))

    def tick(self) -> None:
        while self._due and self._due[0][0] <= time.time():
            _, uid, kind = heapq.heappop(self._due)
            self._kept.get(kind, {}).pop(uid, None)
            if not self._kept.get(kind):
                self._kept.pop(kind, None)
            if pod := self._shared.view.pods.get(uid):
                grace = int(pod.phase not in ENDED)  # 0 would free room that is still in use.
                self._shared.add(partial(delete_pod, self._api, pod, grace), chore=True)
                heapq.heappush(self._due, (time.time() + _CLEAR_AGAIN_AFTER, uid, kind))
