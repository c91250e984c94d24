"""Affinity, topology spread and tolerations, as Kubernetes spells them."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from offerkit.files.validation import Schema
from offerkit.files.values import TextMap
from offerkit.model.errors import FieldError
from offerkit.model.fields import Text
from offerkit.model.pod_rules import MAX_INT32, MAX_WEIGHT
from offerkit.model.selectors import NODE_NAME, Requirement

Effect = Literal["NoSchedule", "NoExecute", "PreferNoSchedule"]
Weight = Annotated[int, Field(ge=1, le=MAX_WEIGHT)]
Positive = Annotated[int, Field(gt=0, le=MAX_INT32)]


class Spelt(Schema):
    model_config = ConfigDict(alias_generator=to_camel)


class Expression(Spelt):
    key: Text
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[Text] = Field(default_factory=list)

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        if self.operator in ("In", "NotIn") and not self.values:
            raise FieldError(f"{self.operator} needs at least one value", "values")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise FieldError(f"{self.operator} takes no values", "values")
        if self.operator in ("Gt", "Lt"):
            above = Requirement(self.key, "Gt", tuple(self.values))
            if not above.matches(str(2**63)):
                raise FieldError(f"{self.operator} needs one whole number", "values")
        return self


class NodeTerm(Spelt):
    match_expressions: list[Expression] = Field(default_factory=list)
    match_fields: list[Expression] = Field(default_factory=list)

    @model_validator(mode="after")
    def _only_the_name_is_a_field(self) -> Self:
        for place, expression in enumerate(self.match_fields):
            if expression.key != NODE_NAME:
                raise FieldError(f"the only field is {NODE_NAME}", "matchFields", place, "key")
        return self


class NodeSelector(Spelt):
    node_selector_terms: Annotated[list[NodeTerm], Field(min_length=1)]


class PreferredNodeTerm(Spelt):
    weight: Weight
    preference: NodeTerm


class NodeAffinity(Spelt):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[PreferredNodeTerm] | None = None


class LabelSelector(Spelt):
    match_labels: TextMap = Field(default_factory=dict)
    match_expressions: list[Expression] = Field(default_factory=list)


class PodTerm(Spelt):
    topology_key: Text
    label_selector: LabelSelector | None = None
    namespaces: list[Text] = Field(default_factory=list)
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Spelt):
    weight: Weight
    pod_affinity_term: PodTerm


class PodAffinity(Spelt):
    required_during_scheduling_ignored_during_execution: list[PodTerm] | None = None
    preferred_during_scheduling_ignored_during_execution: list[PreferredPodTerm] | None = None


class Affinity(Spelt):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadEntry(Spelt):
    topology_key: Text
    max_skew: Positive
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Positive = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class TolerationEntry(Spelt):
    key: Text = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: Text = ""
    effect: Literal["", Effect] = ""
    toleration_seconds: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None

    @model_validator(mode="after")
    def _operator_suits(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise FieldError("Exists takes no value", "value")
        if self.operator == "Equal" and not self.key:
            raise FieldError("a toleration without a key needs the operator Exists", "operator")
        return self
