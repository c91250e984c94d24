"""The `mesos` section of a settings file."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import MinLen

from offerkit.model.errors import quote
from offerkit.model.fields import Period, Section, Text, map_of

SECRET_VARIABLE = "OFFERKIT_MESOS_SECRET"


def _read_ids(user: str, text: str) -> str:
    if not re.fullmatch("[0-9]{1,10}:[0-9]{1,10}", text):
        raise ValueError(f"{quote(text)} is not UID:GID in numbers, such as 1000:1000")
    return text


Ids = Annotated[dict[str, str], map_of(_read_ids, {"type": "string"})]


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
    docker_users: Ids = field(default_factory=dict)  # By the user's name on the agents.
