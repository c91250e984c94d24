"""The routes that change the cluster rather than one application."""

from typing import Literal

from fastapi import APIRouter, Response

from offerkit.model.commands import TearDown
from offerkit.model.nodes import Cordon
from offerkit.model.requests import Signed
from offerkit.responses import NodeChange, TornDown
from offerkit.service.api.context import Caller, Service, after_a_change, reply
from offerkit.service.api.openapi import gives
from offerkit.service.nodes import why_closed

router = APIRouter(tags=["operations"])


@router.post("/v1/nodes/{name}/{action}", responses=gives(NodeChange, fails=(403, 404, 507)))
def change_node(
    name: str, action: Literal["cordon", "uncordon", "drain"], service: Service, user: Caller
) -> Response:
    """A cordoned node takes no new executor. A drained one also has its executors moved."""
    user.must_be_admin()
    cordon = Cordon(name, closed=action != "uncordon", drain=action == "drain")
    service.loop.inbox.change(Signed(cordon, user.name)).result()
    with after_a_change():
        why = None if cordon.closed else why_closed(service.cluster(), name)
    return reply(NodeChange(node=name, closed=cordon.closed, drain=cordon.drain, still_closed=why))


@router.post("/v1/teardown", responses=gives(TornDown, fails=(403, 409, 422, 507)))
def tear_down(service: Service, user: Caller) -> Response:
    """Kills every application, removes the Mesos framework, and stops the server."""
    user.must_be_admin()
    return reply(service.loop.inbox.change(Signed(TearDown(), user.name)).result())
