"""The little that is kept of the objects that make pods: Jobs, Deployments and the like."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from offerkit.model.runs import RunState
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.decoding import dig
from offerkit_kubernetes.keys import Marks
from offerkit_kubernetes.settings import KubernetesSettings

# The types of true conditions, and the phases, that say that no more pods will come.
_RESULTS = {
    **dict.fromkeys(("Complete", "Completed", "Succeeded"), RunState.FINISHED),
    "Failed": RunState.FAILED,
    **dict.fromkeys(("Aborted", "Terminated"), RunState.KILLED),
}
_NO_MARKS = Marks({}, {})


class Reference(NamedTuple):
    uid: str
    name: str
    kind: str  # As `group/plural`.


class Owner(NamedTuple):
    name: str
    parent: Reference | None
    marks: Marks = _NO_MARKS
    state: RunState | None = None  # `None` while it wants no pods.
    at_once: int | None = None  # The pods that a Job runs together.
    ours: bool | None = None  # Whether its templates name this scheduler, if they name any.


def read_marks(metadata: Raw, kept: frozenset[str]) -> Marks:
    labels, annotations = (
        {key: given[key] for key in kept.intersection(given)}
        for given in (metadata.get("labels") or {}, metadata.get("annotations") or {})
    )
    return Marks(labels, annotations) if labels or annotations else _NO_MARKS


def controller_of(metadata: Raw) -> Reference | None:
    for each in metadata.get("ownerReferences") or ():
        if each.get("controller"):
            group, name = each.get("apiVersion", "").rpartition("/")[0], str(each.get("name", ""))
            plural = f"{each.get('kind', '').lower()}s"
            return Reference(str(each.get("uid") or name), name, f"{group}/{plural}")
    return None


def _state(raw: Raw) -> RunState | None:
    true = (c["type"] for c in dig(raw, "status.conditions") or () if c["status"] == "True")
    for word in (*true, dig(raw, "status.state.phase")):
        if word in _RESULTS:
            return _RESULTS[word]
    paused = dig(raw, "spec.suspend") or dig(raw, "spec.runPolicy.suspend")
    idle = paused or dig(raw, "spec.replicas") == 0 or "deletionTimestamp" in raw["metadata"]
    return None if idle else RunState.RUNNING


def _scheduler_names(part: Any) -> Iterator[object]:
    if isinstance(part, dict):
        if name := part.get("schedulerName"):
            yield name
        part = [] if "containers" in part else list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from _scheduler_names(inner)


def read_owner(raw: Raw, settings: KubernetesSettings) -> Owner:
    metadata, names = raw["metadata"], set(_scheduler_names(raw.get("spec")))
    parallelism, completions = dig(raw, "spec.parallelism"), dig(raw, "spec.completions")
    return Owner(
        metadata["name"],
        controller_of(metadata),
        read_marks(metadata, settings.kept_keys),
        _state(raw),
        min(parallelism, completions or parallelism) if isinstance(parallelism, int) else None,
        not names.isdisjoint(settings.scheduler_names) if names else None,
    )
