"""The routes about who used what, and who did what."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from offerkit.model.usage import By, report
from offerkit.responses import Events, Usage
from offerkit.service.api.context import Service, reader, reply
from offerkit.service.api.openapi import gives
from offerkit.service.events import read_page
from offerkit.service.usage import read_sums

router = APIRouter(tags=["accounting"], dependencies=[Depends(reader)])

Since = Annotated[float | None, Query(ge=0, allow_inf_nan=False, description="Seconds ago.")]


@router.get("/v1/usage", responses=gives(Usage))
def usage(service: Service, since: Since = None, by: By = "queue") -> Response:
    """GPU-hours and CPU-hours, with what still runs. Without `since`, of all that is kept."""
    now = service.loop.clock.now()
    sums = read_sums(service.database, by, 0.0 if since is None else now - since, now)
    return reply({"usage": report(sums, by)})


@router.get("/v1/events", responses=gives(Events))
def events(
    service: Service,
    application: Annotated[str | None, Query(description="A name, or a run's id.")] = None,
    node: str | None = None,
    since: Since = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[
        int | None, Query(ge=0, lt=2**63, description="The last page's `next`.")
    ] = None,
) -> Response:
    """Newest first. A preemption is of both its victim and its preemptor."""
    start = None if since is None else service.loop.clock.now() - since
    return reply(read_page(service.database, application, node, start, before, limit))
