"""The routes under /v1/overview, one for each part of the dashboard. They are not public."""

import shlex
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Query, Response

from offerkit import responses
from offerkit.core.scheduler import LineView, QueueView, Views
from offerkit.model.durations import time_left, time_since
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.explanations import paragraphs
from offerkit.model.runs import ExecutorState, RunState
from offerkit.model.server_settings import ADMIN
from offerkit.service import utilisation
from offerkit.service.api.context import Caller, Reader, Service, reply
from offerkit.service.api.logs import find_attempt
from offerkit.service.api.openapi import gives
from offerkit.service.api.questions import explanation_of
from offerkit.service.api.runs import own_run
from offerkit.service.dashboard.application import LOG_LINES, application_page, end_of_log
from offerkit.service.dashboard.node import node_page, reservation_rows
from offerkit.service.dashboard.node_map import node_map
from offerkit.service.dashboard.notices import notices
from offerkit.service.dashboard.queue import Since, gpu_hours, queue_page, queue_row
from offerkit.service.dashboard.runs import Finder, Sort
from offerkit.service.events import read_page
from offerkit.service.inbox import BusyError
from offerkit.service.run_filter import RunFilter

router = APIRouter(prefix="/v1/overview", tags=["dashboard"])

T = TypeVar("T")
Data = dict[str, Any]
PageNumber = Annotated[int, Query(ge=1)]
Shown = RunState | Literal["live", "waiting", "unhealthy"]

_DECLINES_SHOWN, _EVENTS_SHOWN, _WAITING_SHOWN = 50, 50, 8
_LOOP_ANSWERS_WITHIN = 10.0


class Visit:
    """One request of the page. It gets no answer from a server whose loop has stopped turning."""

    def __init__(self, service: Service, user: Reader) -> None:
        self.service, self.user = service, user
        self.look(lambda _: None)
        self.now = service.loop.clock.now()

    def look(self, read: Callable[[Views], T]) -> T:
        try:
            return self.service.loop.inbox.look(read).result(_LOOP_ANSWERS_WITHIN)
        except TimeoutError:
            raise BusyError("its scheduling loop does not answer") from None

    def line(self) -> LineView:
        return self.look(lambda view: view.line(self.now))

    def queues(self) -> list[QueueView]:
        return self.look(lambda view: view.queues(unknown=True))

    def finder(self) -> Finder:
        return Finder(self.service.database, self.service.statuses, self.line(), self.now)

    def events(self, run: str | None = None, node: str | None = None) -> Data:
        """The latest of a run or of a node, and the command for any older ones."""
        page = read_page(self.service.database, run, node, None, None, _EVENTS_SHOWN)
        command = shlex.join(["offerkit", "events", run or f"--node={node}"])
        return {"events": page["events"], "older_events": page["next"] and command}

    def answer(self, page: Data) -> Response:
        loop, front = self.service.loop, self.service.front
        told = notices(loop, self.service.backend, front.paused, front.database_trouble, self.now)
        server = {
            "now": self.now,
            "user": self.user and self.user.name,
            "notices": [{"kind": kind, "text": text} for kind, text in told],
        }
        return reply({"server": server, **page})


Visiting = Annotated[Visit, Depends()]


def _private(path: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return router.get(path, include_in_schema=False)


@router.get("", responses=gives(responses.Overview))
def overview(visit: Visiting, group: str | None = None) -> Response:
    """What the dashboard shows. Its layout may change with the dashboard."""
    service, now, finder = visit.service, visit.now, visit.finder()
    cluster, levels = service.cluster(), service.front.settings.core.topology.levels
    declines = [
        {"node": each.node, "reason": each.reason, "count": each.count}
        | {"application": each.application, "ago": time_since(each.last, now)}
        | {"refused": time_left(each.refused_until, now)}
        for each in visit.look(lambda view: view.declines(_DECLINES_SHOWN))
    ]
    longest = finder.rows(finder.longest_waiting()[:_WAITING_SHOWN])
    return visit.answer(
        node_map(cluster, now, levels, group)
        | {
            "ready": service.loop.unready() is None,
            "running": cluster.live_executors,
            "waiting": cluster.pending_executors,
            "held_back": finder.line.held_back.total(),
            "histograms": utilisation.histograms(cluster),
            "longest_waiting": list(longest.values()),
            "in_line": len(finder.line.runs),
            "reservations": reservation_rows(cluster, now),
            "queues": [queue_row(each, finder.line) for each in visit.queues()],
            "declined": cluster.declined,
            "declines": declines,
        }
    )


@_private("/server")
def server(visit: Visiting) -> Response:
    return visit.answer({})


@_private("/applications")
def applications(
    visit: Visiting,
    search: Annotated[str, Query(max_length=300)] = "",
    owner: str | None = None,
    queue: str | None = None,
    state: Shown | None = None,
    sort: Sort = "newest",
    page: PageNumber = 1,
) -> Response:
    finder, wanted = visit.finder(), RunFilter(queue=queue, owner=owner, search=search)
    if isinstance(state, RunState) or state == "live":
        states = [RunState.PENDING, RunState.RUNNING] if state == "live" else [state]
        found = finder.find(wanted._replace(states=states), None, sort, page)
    else:
        found = finder.find(wanted, state, sort, page)
    users = {ADMIN, *(user.name for user in visit.service.settings.users)}
    queues = [each.path for each in visit.queues()]
    return visit.answer(found | {"owners": sorted(users | finder.live_owners()), "queues": queues})


@_private("/application")
def application(
    visit: Visiting,
    name: str,
    state: ExecutorState | None = None,
    only: str | None = None,
    page: PageNumber = 1,
) -> Response:
    whose = (visit.service.statuses, visit.line(), visit.user, visit.now)
    try:
        found = application_page(*whose, name=name, state=state, only=only, page=page)
    except NotFoundError as error:
        return visit.answer({"missing": str(error)} | visit.events(run=name))
    return visit.answer(found | visit.events(run=found["id"]))


@_private("/explanation")
async def explanation(visit: Visiting, run: str) -> Response:
    answer = await explanation_of(visit.service, visit.user, run, run)
    return visit.answer({"paragraphs": list(paragraphs(answer))})


@_private("/log")
def log(visit: Visiting, user: Caller, run: str, group: str, index: int, attempt: int) -> Response:
    service = visit.service
    own = own_run(run, service, user, run)
    chosen = find_attempt(service.statuses.history, own, group, index, attempt)
    with closing(service.backend.tail(chosen, False, LOG_LINES)) as logs:
        return visit.answer({"text": end_of_log(logs.chunks), "lines": LOG_LINES})


@_private("/node")
def node(visit: Visiting, name: str) -> Response:
    cluster, detail = visit.look(lambda view: (view.cluster(), view.node(name, visit.now)))
    found = next((each for each in cluster.nodes if each.name == name), None)
    if found and detail:
        page = node_page(cluster, detail, found, visit.now)
    else:
        page = {"missing": f"no node named {quote(name)} is in the cluster now"}
    return visit.answer(page | visit.events(node=name))


@_private("/queues")
def queues(visit: Visiting) -> Response:
    line = visit.line()
    return visit.answer({"queues": [queue_row(each, line) for each in visit.queues()]})


@_private("/queue")
def queue(visit: Visiting, name: str, page: PageNumber = 1) -> Response:
    every = visit.queues()
    if found := next((each for each in every if each.path == name), None):
        return visit.answer(queue_page(found, every, visit.finder(), page))
    return visit.answer({"missing": f"no queue is named {quote(name)}"})


@_private("/usage")
def usage(visit: Visiting, queue: str, since: Since = "1d") -> Response:
    return visit.answer(gpu_hours(visit.service.database, queue, since, visit.now))
