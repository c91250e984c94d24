"""The kinds of work in a soak, and the cluster and settings that make them compete."""

from dataclasses import dataclass

from tests.support.world import app_document

RACKS = {"a": "r1", "b": "r1", "c": "r2", "d": "r2"}
CPUS, GPUS = 2, 1  # Of each of those nodes.
CALM, CALM_CPUS = "calm", 0.25  # The service fills this node, and no fault strikes it.
SETTINGS = {
    "queues": [
        {"name": "default"},
        {"name": "team", "guaranteed": {"cpu": 4, "gpu": 2}},
        {"name": "service", "guaranteed": {"cpu": CALM_CPUS}},
    ],
    "preemption": {"delay": "200ms", "protect_for": "1s"},
    "failures": {"confirm_timeout": "5s", "max_backoff": "5s", "set_aside_for": "10s"},
    "offers": {"short_refusal": "1s", "max_hold": "5s"},
}


@dataclass
class Work:
    """One application, or one outside pod."""

    name: str
    kind: str
    seconds: float
    count: int = 1
    cpu: float = 1
    gpu: float = 0
    queue: str = "default"
    priority: int = 0
    after: "Work | None" = None
    run: str | None = None  # The id that its submission was acknowledged with.
    killed: bool = False

    def document(self, process):
        fields = {key: getattr(self, key) for key in ("count", "cpu", "gpu", "queue", "priority")}
        if self.kind == "gang":
            fields |= {"min": self.count, "topology": {"required": "rack"}}
        if self.kind == "service":
            fields |= {"restart": "always", "node_selector": {"kubernetes.io/hostname": CALM}}
        if self.after:
            fields["after"] = [self.after.name]
        return app_document(self.name, retries=100, **fields, **process)


def service():
    return Work("service", "service", 1_000_000, cpu=CALM_CPUS, queue="service")


def make(kind, name, dice):
    """Returns what to submit for one of a kind, in order."""
    pick = dice.choice
    seconds, gpu = pick([0.2, 1, 3, 6]), pick([0, 0, 1])
    match kind:
        case "job":
            return [Work(name, kind, pick([seconds, 8]), pick([1, 2, 3]), pick([0.5, 1, 1]), gpu)]
        case "gang":
            shape = pick([{"count": 2, "gpu": 1}, {"count": 2, "cpu": 1.5}, {"count": 3}])
            return [Work(name, kind, seconds, **shape, queue=pick(["default", "team"]))]
        case "urgent":
            claim = pick([{"priority": 10, "count": 3}, {"queue": "team", "count": 2}])
            return [Work(name, kind, pick([0.2, 1]), cpu=CPUS, **claim)]
        case "pipeline":
            stages = []
            for stage in range(pick([2, 3])):
                size = {"seconds": pick([0.2, 1]), "count": pick([1, 1, 2]), "cpu": 0.5}
                stages.append(Work(f"{name}s{stage}", kind, **size, after=(stages or [None])[-1]))
            return stages
        case "share":
            return [Work(name, kind, seconds, pick([1, 2, 3]), 0.5, pick([0.25, 0.5]))]
        case "outside":
            return [Work(name, kind, seconds, cpu=0.5, gpu=pick([0, 0.25]))]
