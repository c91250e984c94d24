"""The `mesos` section of a settings file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import MinLen

from offerkit.model.fields import Period, Section, Text

SECRET_VARIABLE = "OFFERKIT_MESOS_SECRET"


@dataclass(frozen=True)
class MesosSettings(Section):
    master: Text | None = None
    name: Text = "offerkit"
    user: Text | None = None  # Whom tasks run as; by default, whoever runs the server.
    roles: Annotated[tuple[Text, ...], MinLen(1)] = ("*",)
    principal: Text | None = None
    secret_file: Text | None = None
    failover_timeout: Period = 14 * 86400.0
    containerizer: Literal["mesos", "docker"] = "mesos"
    gpu_model_attribute: Text = "gpu_model"
    silence_timeout: Period = 75.0  # Five of the master's heartbeats.
    agents_every: Period = 10.0
    reconcile_every: Period = 300.0
