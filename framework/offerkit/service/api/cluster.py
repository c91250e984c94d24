"""The read-only routes about the cluster."""

from fastapi import APIRouter, Depends, Response

from offerkit import responses
from offerkit.core.scheduler import Views
from offerkit.service import utilisation
from offerkit.service.api.context import Service, reader, reply
from offerkit.service.api.openapi import gives
from offerkit.service.nodes import describe_node, describe_nodes, describe_reservations
from offerkit.service.queues import describe_queues

router = APIRouter(tags=["cluster"], dependencies=[Depends(reader)])


@router.get("/v1/nodes", responses=gives(responses.Nodes))
def nodes(service: Service) -> Response:
    """Amounts are thousandths of a CPU or GPU, bytes, or counts."""
    return reply({"nodes": describe_nodes(service.cluster())})


@router.get("/v1/nodes/{name}", responses=gives(responses.NodeDetail, fails=[404]))
def node(name: str, service: Service) -> Response:
    """One node, with the executors that are `running` on it."""
    return reply(describe_node(service.cluster(), name))


@router.get("/v1/queues", responses=gives(responses.Queues))
def queues(service: Service) -> Response:
    return reply({"queues": describe_queues(service.loop.inbox.look(Views.queues).result())})


@router.get("/v1/reservations", responses=gives(responses.Reservations))
def reservations(service: Service) -> Response:
    return reply({"reservations": describe_reservations(service.cluster())})


@router.get("/v1/declines", responses=gives(responses.Declines))
def declines(service: Service) -> Response:
    """One line for each node and reason, latest first."""
    entries = service.loop.inbox.look(Views.declines).result()
    return reply({"declines": sorted(entries, key=lambda entry: (-entry.last, entry.node))})


@router.get("/ws/v1/scheduler/node-utilizations", responses=gives(list[responses.Partition]))
def node_utilizations(service: Service) -> Response:
    """Every resource type of every partition, in YuniKorn's shape."""
    label, cluster_id = service.settings.partition_label, service.settings.cluster_id
    return reply(utilisation.every_type(service.cluster(), label, cluster_id))


@router.get("/ws/v1/scheduler/node-utilization", responses=gives(responses.Utilization))
def node_utilization(service: Service) -> Response:
    """The dominant type of the default partition, in YuniKorn's shape."""
    return reply(utilisation.dominant_type(service.cluster(), service.settings.partition_label))
