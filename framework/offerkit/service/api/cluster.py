"""The read-only routes about the cluster."""

from collections.abc import Iterator
from copy import copy
from heapq import nlargest
from operator import attrgetter

from fastapi import APIRouter, Depends, Response

from offerkit.core.scheduler import Core
from offerkit.model.reasons import Decline
from offerkit.service import utilisation
from offerkit.service.api.context import Service, reader, reply
from offerkit.service.shares import describe_queues

router = APIRouter(tags=["cluster"], dependencies=[Depends(reader)])

_DECLINES_SHOWN = 50


@router.get("/v1/nodes")
def nodes(service: Service) -> Response:
    """Amounts are thousandths of a CPU or GPU, bytes, or counts."""
    return reply({"nodes": service.picture().describe_nodes()})


@router.get("/v1/nodes/{name}")
def node(name: str, service: Service) -> Response:
    """One node, with the executors that are `running` on it."""
    return reply(service.picture().describe_node(name))


@router.get("/v1/overview")
def overview(service: Service) -> Response:
    """What the dashboard shows. Its layout may change with the dashboard."""
    queues, entries = service.loop.inbox.look(lambda c: (describe_queues(c), _latest(c))).result()
    picture = service.picture()
    return reply(
        {
            "ready": service.loop.unready() is None,
            "nodes": picture.tiles(),
            "histograms": utilisation.histograms(picture),
            "running": picture.live_executors,
            "waiting": picture.pending_executors,
            "reservations": picture.reservations,
            "queues": queues,
            "declined": picture.declined,
            "declines": entries,
        }
    )


@router.get("/v1/queues")
def queues(service: Service) -> Response:
    """`share` is a queue's largest share of any resource, `fair_share` what its weight earns."""
    return reply({"queues": service.loop.inbox.look(describe_queues).result()})


@router.get("/v1/reservations")
def reservations(service: Service) -> Response:
    return reply({"reservations": service.picture().reservations})


def _entries(core: Core) -> Iterator[Decline]:
    return (entry for lines in core.parts.ledger.entries.values() for entry in lines.values())


def _latest(core: Core) -> list[Decline]:
    return list(map(copy, nlargest(_DECLINES_SHOWN, _entries(core), attrgetter("last"))))


@router.get("/v1/declines")
def declines(service: Service) -> Response:
    """One line for each node and reason, latest first."""
    entries = service.loop.inbox.look(lambda core: list(map(copy, _entries(core)))).result()
    return reply({"declines": sorted(entries, key=lambda entry: (-entry.last, entry.node))})


@router.get("/ws/v1/scheduler/node-utilizations")
def node_utilizations(service: Service) -> Response:
    """Every resource type of every partition, in YuniKorn's shape."""
    label, cluster_id = service.settings.partition_label, service.settings.cluster_id
    return reply(utilisation.every_type(service.picture(), label, cluster_id))


@router.get("/ws/v1/scheduler/node-utilization")
def node_utilization(service: Service) -> Response:
    """The dominant type of the default partition, in YuniKorn's shape."""
    return reply(utilisation.dominant_type(service.picture(), service.settings.partition_label))
