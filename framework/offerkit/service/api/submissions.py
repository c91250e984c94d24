"""The checks of an application that are made in the caller's thread, before the loop's."""

from collections.abc import Iterable
from functools import cache

from offerkit.backend import Bounds
from offerkit.files.doubts import doubts
from offerkit.model.applications import Application
from offerkit.model.errors import InputError
from offerkit.model.fingerprint import fingerprint_of
from offerkit.model.runs import Run
from offerkit.service.access import User, with_allowed_mounts
from offerkit.service.api.context import Context
from offerkit.service.inbox import Submission


def _check(service: Context, application: Application) -> InputError | None:
    """Returns the refusal of a share of a GPU, since the backend may know a better reason."""
    try:
        service.check(application)
    except InputError as error:
        if not (error.field or "").endswith(".resources.gpu"):
            raise
        return error
    return None


def to_submission(service: Context, application: Application, user: User) -> Submission:
    application = with_allowed_mounts(application, service.settings.allowed_mounts)
    no_shares = _check(service, application)
    user.must_have_queue(application.queue)
    queue = service.queue(application.queue)
    fingerprint = fingerprint_of(application)
    bounds = Bounds(user.admin, queue.namespace, queue.mesos_user, queue.mesos_role)
    prepared = service.backend.prepare(application, bounds)
    if no_shares:
        raise no_shares
    return Submission(prepared, user.name, fingerprint)


def check_retry(service: Context, run: Run, user: User) -> None:
    """The settings may have changed since it was submitted. The backend has prepared it already."""
    if not run.outside:  # The core refuses those, with a better reason.
        service.check(with_allowed_mounts(run.application, service.settings.allowed_mounts))
        user.must_have_queue(run.application.queue)


def warnings(
    service: Context, application: Application, beside: Iterable[Application] = ()
) -> list[str]:
    """What was probably not meant. Its `after` may name one of those `beside` it."""
    own = {each.name: each for each in beside}

    @cache
    def find(text: str) -> Application | None:
        run = None if text in own else service.statuses.history.find(text)
        return run.application if run else own.get(text)

    return list(
        map(str, doubts(application, on_server=True, backend=service.backend_name, find=find))
    )
