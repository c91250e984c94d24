"""The label that marks the leader's own pod, so that a Service reaches that server alone."""

import logging
import os
import re
import threading

from offerkit.model.errors import InputError, quote
from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError, Raw, path_of

log = logging.getLogger(__name__)

_VARIABLE = "OFFERKIT_SERVER_POD"
_LEADER = "offerkit/leader"
_INSTALLATION = "app.kubernetes.io/name"
# A ReplicaSet ends its cheapest pods first, so a rollout moves the lead once, to a new pod.
_COST = "controller.kubernetes.io/pod-deletion-cost"
_MARKED = {"metadata": {"labels": {_LEADER: "true"}, "annotations": {_COST: "1"}}}
_UNMARKED = {"metadata": {"labels": {_LEADER: None}, "annotations": {_COST: None}}}

_AWAIT_LEASE = 0.02
_RETRY = 0.5
# A write of the last leader's may land late, so once is not enough.
_LOOK_AGAIN = 5.0
_TIMEOUT = 5.0


class LeaderLabel:
    def __init__(self, api: Api) -> None:
        self._api = api
        pod = os.environ.get(_VARIABLE, "")
        if pod and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9][a-z0-9.-]*", pod):
            raise InputError(f"{_VARIABLE}: {quote(pod)} is not a pod's NAMESPACE/NAME")
        self._namespace, _, self._name = pod.partition("/")

    def keep(self, stopping: threading.Event) -> None:
        """Keeps the label on this server's pod and off its peers', if it was told its pod."""
        pause, complaint = 0.0, None
        while self._name and not stopping.wait(pause):
            if not self._api.may_write():
                pause = _AWAIT_LEASE
                continue
            try:
                self._move()
                pause, complaint = _LOOK_AGAIN, None
            except ApiError as error:
                if str(error) != complaint and not stopping.is_set():
                    log.warning("cannot move the label %s to this pod: %s", _LEADER, error)
                pause, complaint = _RETRY, str(error)

    def _move(self) -> None:
        path = path_of("pods", self._namespace)
        listed = self._api.call("GET", path, timeout=_TIMEOUT, labelSelector=f"{_LEADER}=true")
        marked = {pod["metadata"]["name"]: pod for pod in listed["items"]}
        own = marked.pop(self._name, None) or self._patch(self._name, _MARKED)
        for name, pod in marked.items():
            if _installation(pod) == _installation(own):
                self._unmark(name)

    def _unmark(self, name: str) -> None:
        try:
            self._patch(name, _UNMARKED)
        except ApiError as error:
            if error.status != 404:
                raise

    def _patch(self, name: str, change: Raw) -> Raw:
        path = path_of("pods", self._namespace, name)
        return self._api.call("PATCH", path, change, MERGE_PATCH, _TIMEOUT)


def _installation(pod: Raw) -> object:
    return pod["metadata"]["labels"].get(_INSTALLATION)
