"""Building the parts that schedule from the stored state, and running them."""

import logging
from collections.abc import Callable

from offerkit.backend import Backend
from offerkit.clock import SteadyClock
from offerkit.service.api.context import Context
from offerkit.service.api.front import Front
from offerkit.service.database import Database
from offerkit.service.loop import Loop
from offerkit.service.status import Statuses
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor

log = logging.getLogger(__name__)


def restore(
    front: Front,
    name: str,
    backend: Backend,
    database: Database,
    leads: Callable[[], bool] = lambda: True,
) -> Context:
    store, settings, paused = RecordStore(database), front.settings, front.paused
    clock = SteadyClock(store.last_time())
    supervisor = Supervisor(store, settings.core, backend.capabilities, paused, clock.now())
    if paused:
        log.warning("paused: nothing will be launched")
    return Context(
        front=front,
        loop=Loop(supervisor, backend, store, settings.server, clock, leads),
        backend=backend,
        backend_name=name,
        database=database,
        statuses=Statuses(database, lambda: front.settings.core.failures.healthy_after),
        check=lambda application: supervisor.core.check(application),
        queue=lambda path: supervisor.core.view.queue_settings(path),
    )


def lead(context: Context) -> None:
    """Runs the loop until the server stops or its term ends, and then refuses all calls."""
    front = context.front
    try:
        if not front.stopping:
            context.loop.run()
    finally:
        front.context = None
        context.loop.inbox.close()
        for logs in list(context.open_logs):  # Their backend would never hear of their ends.
            logs.close()
