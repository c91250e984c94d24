"""What the routes about one run share: which run is meant, who may, and how much is told."""

from collections.abc import Collection
from typing import Annotated

from fastapi import Depends, Query

from offerkit.model.errors import ForbiddenError
from offerkit.model.runs import ExecutorState, Run
from offerkit.responses import Brief, Status
from offerkit.service.access import User
from offerkit.service.api.context import Caller, Context, Service

RunId = Annotated[str | None, Query(alias="id", description="Just the run with this id.")]
IsBrief = Annotated[bool, Query(description="Count the executors instead of listing them.")]


def own_run(name: str, service: Service, user: Caller, run_id: RunId = None) -> Run:
    run = service.statuses.history.run(name, run_id)
    if user.owns(run):
        return run
    own = service.statuses.history.newest_of(user.name, run.application.name)
    hint = f"; your own run of that name has the id {own}" if own else ""
    raise ForbiddenError(f"{name} belongs to {run.owner}{hint}")


OwnRun = Annotated[Run, Depends(own_run)]


def describe(
    service: Context,
    name: str,
    run_id: str | None,
    user: User | None,
    brief: bool,
    listed: Collection[ExecutorState] = (),
) -> Status | Brief:
    statuses, now = service.statuses, service.loop.clock.now()
    return (
        statuses.brief(name, run_id, now)
        if brief
        else statuses.full(name, run_id, now, user, listed)
    )
