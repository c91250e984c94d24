"""What the core has been told of each pod, and the events that bring it up to date."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.model.events import (
    Event,
    ExecutorChanged,
    MemberFinished,
    MemberRemoved,
    OccupantChanged,
    OccupantRemoved,
    WorkloadSeen,
    WorkloadWithdrawn,
)
from offerkit.model.nodes import Node
from offerkit.model.outside import Workload
from offerkit.model.runs import ON_NODE, ExecutorState
from offerkit_kubernetes.belonging import Belonging
from offerkit_kubernetes.dra.needs import Needs
from offerkit_kubernetes.gangs import blocked
from offerkit_kubernetes.hindrances import Hindrances
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.surroundings import Surroundings

# Each kind has its own watch, so a new pod may be seen before its owner or its PodGroup.
_SETTLING_SECONDS = 2.0
# So long a new pod holds up those behind it, while its claims are made and its selectors judged.
_IN_LINE_SECONDS = 0.5


class _Told(NamedTuple):
    occupant: OccupantChanged | None = None
    seen: WorkloadSeen | None = None
    news: ExecutorChanged | None = None
    finished: MemberFinished | None = None
    rests_on: Sequence[Hashable] = ()  # Keys in `Surroundings`, `Hindrances` and `Needs`.
    whole: Workload | None = None  # Its last reading for which no owner or PodGroup was missing.
    awaits: bool = False  # Its claims, or the judging of its selectors.


_NOTHING = _Told()


class Teller:
    def __init__(
        self,
        settings: KubernetesSettings,
        around: Surroundings,
        hindrances: Hindrances,
        needs: Needs,
        nodes: dict[str, Node],
        pods: dict[str, Pod],
        events: list[Event],
    ) -> None:
        self._settings = settings
        self._around = around
        self._hindrances = hindrances
        self._needs = needs
        self._nodes = nodes
        self._pods = pods
        self._events = events
        self._told: dict[str, _Told] = {}
        self._resting_on: dict[Hashable, dict[str, None]] = {}
        self._settling: dict[str, float] = {}  # Until when each is kept back.
        self._line = OrderedDict[str, float]()  # Until when each holds up the rest.
        self._terminating: set[str] = set()
        self.creating: dict[str, float] = {}  # Since when, as in `Pod.creating`.
        self.causes: dict[str, str] = {}  # For those, from their kubelets' events.

    def news_of(self, pod: Pod) -> ExecutorChanged | None:
        return self._told.get(pod.uid, _NOTHING).news

    def seen_of(self, uid: str) -> WorkloadSeen | None:
        return self._told.get(uid, _NOTHING).seen

    def workloads(self) -> frozenset[str]:
        return frozenset(uid for uid, told in self._told.items() if told.seen)

    def follow(self, changed: Iterable[Hashable]) -> None:
        """Tells anew of the pods that rest on these objects."""
        for uid in {uid: None for key in changed for uid in self._resting_on.get(key, ())}:
            self.tell(uid)

    def rests_on(self, key: Hashable) -> bool:
        return key in self._resting_on

    def move_line(self) -> None:
        """Tells of the pods that were kept back only to keep their order."""
        while self._line:
            uid, until = next(iter(self._line.items()))
            if self._told[uid].awaits and time.monotonic() < until:
                return
            del self._line[uid]
            self.tell(uid)

    def tick(self) -> None:
        """Tells of what time alone has changed."""
        now = time.monotonic()
        for uid in [uid for uid, until in self._settling.items() if until <= now]:
            self.tell(uid)
        for uid in list(self._terminating):
            if self._news(self._pods[uid]) != self._told[uid].news:
                self.tell(uid)

    def keep_none_back(self) -> None:
        """Tells of the new pods, as after a list. The core would take any others for gone."""
        self._settling = dict.fromkeys(self._settling, 0.0)
        self._line = OrderedDict.fromkeys(self._line, 0.0)
        self.tick()

    def retell(self) -> tuple[list[Event], list[Event]]:
        """What a list of the pods would give, by age. The news of live attempts comes apart."""
        events, live, pods = list[Event](), list[Event](), self._pods
        for uid in sorted(self._told, key=lambda uid: pods[uid].created):
            told = self._told[uid]
            if told.occupant:
                events.append(told.occupant)
            if told.seen:
                events.append(told.seen)
            if news := told.news:
                if not (told.seen or pods[uid].instance):
                    events.append(WorkloadWithdrawn(uid))
                (live if news.state in ON_NODE else events).append(news)
            if told.finished:
                events.append(told.finished)
        return events, live

    def tell(self, uid: str, old: Pod | None = None, may_wait: bool = False) -> None:
        """`old` is the pod before this change. With `may_wait`, a new one can be kept back."""
        pod, was = self._pods.get(uid), self._told.pop(uid, _NOTHING)
        self._track(uid, pod)
        now = self._to_tell(pod, was, may_wait and old is None) if pod else _NOTHING
        if pod:
            self._told[uid] = now
        if was.rests_on != now.rests_on:
            self._index(uid, was.rests_on, now.rests_on)
        self._retract(uid, was, now)
        if (
            old
            and was.news
            and was.news.state in ON_NODE
            and not (pod and pod.attempt == old.attempt)
        ):
            self._tell_loss(old, was.news, pod)
        self._events += (
            each for each, then in zip(now[:2], was[:2], strict=True) if each and each != then
        )
        # An executor's end is told again with its pod's, which is cleared only after that.
        ended = pod and old and now.news and now.news.receipt and pod.phase != old.phase
        if pod and now.news and (now.news != was.news or ended):
            if not (pod.instance or now.seen or was.seen):  # It may have ended while no server ran.
                self._events.append(WorkloadWithdrawn(uid))
            self._events.append(now.news)
        if now.finished and now.finished != was.finished:
            self._events.append(now.finished)

    def _track(self, uid: str, pod: Pod | None) -> None:
        live = pod and pod.news and pod.news.state in ON_NODE
        if pod and live and pod.gone_by:
            self._terminating.add(uid)
        else:
            self._terminating.discard(uid)
        if pod and live and pod.creating:
            self.creating.setdefault(uid, time.monotonic())
        elif self.creating.pop(uid, None):
            self.causes.pop(uid, None)
        if not (pod and pod.workload) or pod.node:
            self._settling.pop(uid, None)
            self._line.pop(uid, None)
            self._needs.forget(uid)

    def _news(self, pod: Pod) -> ExecutorChanged | None:
        if pod.news is None:
            return None
        node = self._nodes.get(pod.node)
        # Without its kubelet, a pod that is deleted stays until someone deletes the node.
        if (
            pod.uid in self._terminating
            and node
            and node.trouble
            and time.time() > (pod.gone_by or 0)
        ):
            return replace(pod.news, unreachable=True)
        cause = self.causes.get(pod.uid)
        return replace(pod.news, reason=cause, cannot_start=True) if cause else pod.news

    def _to_tell(self, pod: Pod, was: _Told, is_new: bool) -> _Told:
        news, presence, rests_on = self._news(pod), pod.presence, [("namespace", pod.namespace)]
        if labels := self._around.namespaces.get(pod.namespace):
            presence = replace(
                presence, identity=replace(presence.identity, namespace_labels=labels)
            )
        key = pod.attempt or pod.uid
        occupant = OccupantChanged(key, pod.node, presence) if pod.amounts else None
        finished = news and news.state is ExecutorState.FINISHED
        if not (pod.ties and (pod.workload or finished)) or (news and news.unreachable):
            return _Told(occupant, None, news, None, rests_on)
        belonging = Belonging(pod, pod.ties, self._around, self._settings)
        if pod.workload is None:
            member = belonging.finished_member()
            return _Told(occupant, None, news, member, belonging.read)
        workload = belonging.workload(replace(pod.workload, identity=presence.identity))
        whole = was.whole if belonging.lacks_object else workload
        if whole and belonging.lacks_object:
            # They go just before their pods, which must not start alone or change queue meanwhile.
            size = workload.gang_min if pod.pod_group else whole.gang_min
            workload = replace(whole, leaving=workload.leaving, held=workload.held, gang_min=size)
        cause, keys = self._hindrances.of(pod)
        if cause and not workload.group.shape.rules.blocked:
            workload = blocked(workload, cause)
        need = self._needs.of(pod, workload)
        # The rest of its set should be there when a domain is chosen.
        alone = workload.group.shape.rules.topology and not workload.gang
        settled = not (belonging.lacks_object or alone or need.lacks_claim)
        kept_back = not pod.node and self._keeps_back(pod.uid, settled, is_new)
        awaits = need.unjudged or (kept_back and need.lacks_claim)
        if was is _NOTHING and not pod.node and (awaits or self._line):
            self._line[pod.uid] = time.monotonic() + _IN_LINE_SECONDS if is_new else math.inf
        seen = was.seen  # To withdraw it meanwhile would cost it its place.
        if not (need.unjudged or kept_back or pod.uid in self._line):
            seen = WorkloadSeen(need.workload, pod.attempt, pod.node, need.grants)
        keys = [*rests_on, *belonging.read, *keys, *need.keys]
        return _Told(occupant, seen, news, None, keys, whole, awaits)

    def _keeps_back(self, uid: str, settled: bool, is_new: bool) -> bool:
        if is_new and not settled:
            self._settling[uid] = time.monotonic() + _SETTLING_SECONDS
        elif settled or self._settling.get(uid, 0) <= time.monotonic():
            self._settling.pop(uid, None)
        return uid in self._settling

    def _index(self, uid: str, before: Sequence[Hashable], now: Sequence[Hashable]) -> None:
        for key in set(before):
            del self._resting_on[key][uid]
            if not self._resting_on[key]:
                del self._resting_on[key]
        for key in now:
            self._resting_on.setdefault(key, {})[uid] = None

    def _retract(self, uid: str, was: _Told, now: _Told) -> None:
        if was.occupant and not (now.occupant and now.occupant.id == was.occupant.id):
            self._events.append(OccupantRemoved(was.occupant.id))
        if was.finished and not now.finished:
            self._events.append(MemberRemoved(uid))
        if was.seen and not now.seen:
            self._events.append(WorkloadWithdrawn(uid))

    def _tell_loss(self, old: Pod, last: ExecutorChanged, pod: Pod | None) -> None:
        """Ends an attempt whose pod is gone, or is no longer that attempt's."""
        if pod is None and old.if_deleted:
            state, reason = old.if_deleted
            self._events.append(ExecutorChanged(last.attempt, state, None, reason, last.backend_id))
        elif old.instance:
            reason = "its pod's labels were changed"
            self._events.append(ExecutorChanged(last.attempt, ExecutorState.LOST, None, reason))
