"""The entry point `fake`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from offerkit.backend import Plugin
from offerkit.model.errors import InputError
from offerkit.model.fields import Section
from offerkit.model.nodes import Node
from offerkit_fake.backend import FakeBackend
from offerkit_fake.cluster import FakeCluster


@dataclass(frozen=True)
class FakeSettings(Section):
    offers: Literal["kubernetes", "mesos"] = "kubernetes"


def _create(settings: FakeSettings, nodes: Sequence[Node] | None) -> FakeBackend:
    if nodes is None:
        raise InputError("the fake backend needs --cluster FILE")
    return FakeBackend(FakeCluster(nodes, exclusive=settings.offers == "mesos"))


plugin = Plugin(create=_create, settings=FakeSettings, virtual_cluster=FakeCluster)
