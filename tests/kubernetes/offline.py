"""The backend's view and a core, on hand-made objects and without an API server."""

from offerkit.core.scheduler import Core
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Report
from offerkit.model.events import Connected, WorkloadSeen
from offerkit.model.settings import Settings
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from tests.labs.kubernetes.lab import CLUSTER_WIDE, node


class Cluster:
    """Each object's uid is its name."""

    def __init__(self, placing=True):
        self.view = View(KubernetesSettings())
        self.core = Core(Settings(), Capabilities()) if placing else None
        self.news = {}  # Each pod's node, or why it waits.
        self.events = []
        self._kinds = {k.path.rpartition("/")[2]: k for k in kinds(self.view, KubernetesSettings())}
        self._kinds["resourceclaims"].apply({}, True)
        self.view.events.append(Connected())
        self.tell()

    def put(self, plural, *objects, deleted=False, judge=True, complete=False):
        kind, digests = self._kinds[plural], {}
        for raw in objects:
            name = raw["metadata"]["name"]
            raw["metadata"] |= {"uid": name, "namespace": "default"}
            key = name if kind.by_uid or plural in CLUSTER_WIDE else f"default/{name}"
            digests[key] = None if deleted else kind.digest(raw)
        kind.apply(digests, complete)
        self.tell()
        if judge:
            self.judge()

    def judge(self):
        self.view.judge_all()
        self.tell()

    def tell(self):
        self.events += (events := self.view.take_events())
        for command in self.core.step(events, 0).commands if self.core else ():
            if isinstance(command, Report):
                self.news[command.workload] = command.summary
            elif isinstance(command, Accept):
                self.news |= {launch.workload: command.node for launch in command.launches}

    def add_node(self, name, features=(), more=None, **fields):
        raw = node(name, **fields)
        allocatable = raw["status"]["capacity"] | (more or {})
        raw["status"] |= {"allocatable": allocatable, "declaredFeatures": features}
        self.put("nodes", raw)

    def told(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def seen(self, name):
        """What the core was last told of a pod."""
        return next((e for e in reversed(self.told(WorkloadSeen)) if e.workload.id == name), None)
