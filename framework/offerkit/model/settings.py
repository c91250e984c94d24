"""The settings that decisions depend on. Durations are in seconds."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le, MaxLen, MinLen

from offerkit.model.applications import DEFAULT_QUEUE
from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import Duration, Label, Period, Positive, Section, Share
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS, READ_EQUIVALENTS, GpuEquivalents
from offerkit.model.gpu_models import GpuModels, ShortNames
from offerkit.model.queues import QueueSettings, check_names, limited_models
from offerkit.model.resources import CPU, GPU, MEMORY

DEFAULT_WEIGHTS = {CPU: 1.0, GPU: 1.0, MEMORY: 0.0}


@dataclass(frozen=True)
class ScoringSettings(Section):
    policy: Literal["binpack", "spread", "usable-gpu"] = "binpack"
    # Laid over DEFAULT_WEIGHTS.
    weights: dict[str, Annotated[float, Ge(0), Le(10**6)]] = field(default_factory=dict)


@dataclass(frozen=True)
class ReservationSettings(Section):
    enabled: bool = True
    delay: Duration = 2.0
    timeout: Period = 7200.0
    max_fraction: Share = 0.1
    lend: bool = False


@dataclass(frozen=True)
class PreemptionSettings(Section):
    enabled: bool = True
    delay: Duration = 30.0
    protect_for: Duration = 60.0  # From the start of an executor whose application was evicted.


@dataclass(frozen=True)
class GangSettings(Section):
    # For room declared for later pods, and for completing a gang of pods that is bound in part.
    timeout: Period = 900.0


@dataclass(frozen=True)
class OfferSettings(Section):
    """These matter only where holding an offer starves others."""

    short_refusal: Period = 5.0
    long_refusal: Period = 3600.0
    revive_interval: Period = 1.0
    max_hold: Period = 60.0


@dataclass(frozen=True)
class FailureSettings(Section):
    backoff: Period = 1.0
    max_backoff: Period = 300.0
    confirm_timeout: Period = 30.0
    lost_after: Period = 300.0
    set_aside_after: Positive = 3
    set_aside_for: Duration = 300.0
    set_aside_max_fraction: Share = 0.1
    start_timeout: Period = 600.0  # For an executor that is known to be unable to start.
    healthy_after: Period = 60.0  # A service that has run so long starts its backoff afresh.


@dataclass(frozen=True)
class MaintenanceSettings(Section):
    """How long before a node's maintenance window starts."""

    close_before: Duration = 3600.0
    drain_before: Duration = 60.0


@dataclass(frozen=True)
class TopologySettings(Section):
    levels: Annotated[tuple[Label, ...], MaxLen(8)] = ()  # Node labels, the widest first.

    def __post_init__(self) -> None:
        for place, label in enumerate(self.levels):
            if label in self.levels[:place]:
                raise FieldError(f"the label {label!r} is repeated", "levels", place)


@dataclass(frozen=True)
class FairnessSettings(Section):
    half_life: Duration = 86400.0  # Of a queue's remembered use. With 0, none is remembered.


@dataclass(frozen=True)
class Settings(Section):
    scoring: ScoringSettings = ScoringSettings()
    reservations: ReservationSettings = ReservationSettings()
    offers: OfferSettings = OfferSettings()
    failures: FailureSettings = FailureSettings()
    maintenance: MaintenanceSettings = MaintenanceSettings()
    preemption: PreemptionSettings = PreemptionSettings()
    gangs: GangSettings = GangSettings()
    queues: Annotated[tuple[QueueSettings, ...], MinLen(1)] = (QueueSettings(DEFAULT_QUEUE),)
    topology: TopologySettings = TopologySettings()
    fairness: FairnessSettings = FairnessSettings()
    gpu_equivalents: Annotated[GpuEquivalents, READ_EQUIVALENTS] = field(
        default=NO_EQUIVALENTS,
        metadata={"json_schema_extra": {"default": {}}},  # As a file spells it.
    )
    gpu_models: ShortNames = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_names(self.queues)
        if pair := GpuModels(self.gpu_models).overlap(limited_models(self.queues)):
            raise FieldError(
                f"max_per_gpu_model has both {quote(pair[0])} and {quote(pair[1])}, which name "
                "the same GPUs; a GPU counts under one name, so use one of them in all queues",
                "queues",
            )
