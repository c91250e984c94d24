"""The `PodScheduled` condition and events, written as chores."""

import logging
from datetime import UTC, datetime
from functools import partial

from offerkit.model.commands import Report
from offerkit_kubernetes.api import STRATEGIC_PATCH, Api, ApiError, path_of
from offerkit_kubernetes.shared import Shared

log = logging.getLogger(__name__)

_MESSAGE_BYTES = 1024


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Reporter:
    def __init__(self, api: Api, shared: Shared, scheduler_name: str) -> None:
        self._api = api
        self._shared = shared
        self._scheduler_name = scheduler_name
        self._wanted: dict[str, Report] = {}  # Only the latest of each pod is written.
        self._again: list[Report] = []

    def scheduled(self, namespace: str, name: str, uid: str, node: str) -> None:
        message = f"Successfully assigned {namespace}/{name} to {node}"
        self.event((namespace, name, uid), "Normal", "Scheduled", message)

    def event(self, pod: tuple[str, str, str], kind: str, reason: str, message: str) -> None:
        self._shared.add(
            partial(self._write_event, pod, kind, reason, message, timestamp()), chore=True
        )

    def waiting(self, report: Report) -> None:
        """Called with the view locked, as `retry` is."""
        if report.workload not in self._wanted:
            self._shared.add(partial(self._write_condition, report.workload), chore=True)
        self._wanted[report.workload] = report

    def retry(self) -> None:
        reports, self._again = self._again, []
        for report in reports:
            self.waiting(self._wanted.get(report.workload, report))

    def _write_condition(self, uid: str) -> None:
        with self._shared.changing() as view:
            report, pod = self._wanted.pop(uid), view.pods.get(uid)
        # Autoscalers buy a node for the reason `Unschedulable`, and for no other.
        reason = "Unschedulable" if report.needs_node else "SchedulingSkipped"
        if pod is None or pod.node or pod.gated or pod.reported == (reason, report.summary):
            return
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": reason,
            "message": report.summary,
        }
        if pod.reported is None:
            condition["lastTransitionTime"] = timestamp()
        # With the version, it cannot land on a pod that has been bound meanwhile.
        patch = {
            "metadata": {"resourceVersion": pod.version},
            "status": {"conditions": [condition]},
        }
        try:
            self._api.call("PATCH", pod.path("status"), patch, STRATEGIC_PATCH)
        except ApiError as error:
            if error.in_doubt or error.status == 409:
                with self._shared.changing():
                    self._again.append(report)
            elif error.status != 404:
                log.warning("cannot say why %s/%s waits: %s", pod.namespace, pod.name, error)
            return
        self.event((pod.namespace, pod.name, uid), "Warning", "FailedScheduling", report.summary)

    def _write_event(
        self, pod: tuple[str, str, str], kind: str, reason: str, message: str, at: str
    ) -> None:
        namespace, name, uid = pod
        event = {
            "metadata": {"generateName": f"{name[:50].rstrip('.-')}-"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": kind,
            "reason": reason,
            "message": message.encode()[:_MESSAGE_BYTES].decode(errors="ignore"),
            "source": {"component": self._scheduler_name},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        try:
            self._api.call("POST", path_of("events", namespace), event)
        except ApiError as error:
            log.debug("an event for %s/%s was not written: %s", namespace, name, error)
