"""One application as a workload file or a request spells it."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from offerkit.files.groups import GroupEntry
from offerkit.files.limits import MAX_AFTER, MAX_ENTRIES, MAX_GROUPS
from offerkit.files.validation import Schema
from offerkit.files.values import Name, TextMap, read_name
from offerkit.model.applications import (
    DEFAULT_QUEUE,
    MAX_EXECUTORS,
    After,
    Application,
    OnFailure,
    When,
)
from offerkit.model.errors import FieldError
from offerkit.model.fields import (
    Duration,
    Label,
    Text,
)
from offerkit.model.pod_rules import MAX_LABELS, total_excess
from offerkit.model.shapes import Topology


class TopologyEntry(Schema):
    required: Label | None = None
    preferred: Label | None = None

    def to_topology(self) -> Topology | None:
        preferred = None if self.preferred == self.required else self.preferred
        return Topology(self.required, preferred) if self.required or preferred else None


class AfterEntry(Schema):
    application: Name
    when: When = When.FINISHED


def _long_form(value: object) -> object:
    """A name stands for its entry. One that is no name is blamed here, as it has no key."""
    return value if isinstance(value, dict) else {"application": read_name(value)}


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


_One = Annotated[AfterEntry, BeforeValidator(_long_form, json_schema_input_type=AfterEntry | Name)]
_Several = Annotated[list[_One], Field(max_length=MAX_AFTER)]
AfterList = Annotated[_Several, BeforeValidator(_as_list, json_schema_input_type=_Several | _One)]


class ApplicationEntry(Schema):
    most_entries = MAX_ENTRIES

    name: Name
    executors: Annotated[list[GroupEntry], Field(min_length=1, max_length=MAX_GROUPS)]
    queue: Text = DEFAULT_QUEUE
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] = 0
    labels: TextMap = Field(default_factory=dict)
    annotations: TextMap = Field(default_factory=dict)
    on_failure: OnFailure | None = None
    submit_at: Duration = 0.0
    topology: TopologyEntry | None = None
    after: AfterList = Field(default_factory=list)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names: set[str] = set()
        for place, group in enumerate(self.executors):
            if group.name in names:
                raise FieldError(f"the name {group.name!r} is repeated", "executors", place, "name")
            names.add(group.name)
        if sum(group.count for group in self.executors) > MAX_EXECUTORS:
            raise FieldError(f"an application has at most {MAX_EXECUTORS:,} executors", "executors")
        if len(self.labels) > MAX_LABELS:
            raise FieldError(f"an application has at most {MAX_LABELS:,} labels", "labels")
        if len(self.executors) > 1 and (cause := total_excess(g.shape for g in self.executors)):
            raise FieldError(cause, "executors")
        return self

    def to_application(self) -> Application:
        topology = self.topology.to_topology() if self.topology else None
        return Application(
            name=self.name,
            groups=tuple(group.to_group(topology) for group in self.executors),
            queue=self.queue,
            priority=self.priority,
            labels=self.labels,
            annotations=self.annotations,
            on_failure=self.on_failure,
            submit_at=self.submit_at,
            after=tuple(After(each.application, each.when) for each in self.after),
        )
