"""Binding `after` to the runs that a server knows."""

from collections.abc import Iterable, Sequence

from offerkit.model.applications import After, Application
from offerkit.model.errors import ConflictError, InputError, suggest
from offerkit.model.pipelines import FindRun, awaiting, bind, in_order
from offerkit.model.runs import Awaited, Run, new_run
from offerkit.service.history import History


def bind_new(
    application: Application, find: FindRun, history: History, beside: Iterable[str] = ()
) -> tuple[Awaited, ...]:
    """Refuses an application that comes after itself, or after an unknown one.

    A near name is sought among the recent ones, and those `beside` it.
    """
    in_order([application])
    try:
        return bind(application, find)
    except InputError as error:
        name = next(each.application for each in application.after if not find(each.application))
        known = {*history.recent_names(), *beside} - {application.name}
        raise InputError(f"{error}{suggest(name, known)}", error.field) from None


def bind_again(run: Run, history: History) -> tuple[Awaited, ...]:
    """For a retry. What was met stays met, and the rest never goes over to another user's run."""

    def anew(after: After, old: Awaited) -> Awaited:
        awaited = history.find(old.application, old.run)
        if after.application != old.run:  # An id means just that run.
            newest = history.newest_of((awaited or run).owner, old.application)
            awaited = history.find(old.application, newest) if newest else None
        if awaited is None:
            raise ConflictError(f"it comes after {old.run}, which is no longer kept")
        return awaiting(awaited, old.when)

    pairs = zip(run.application.after, run.awaits, strict=True)
    return tuple(old if old.is_met else anew(after, old) for after, old in pairs)


def stored_for(applications: Sequence[Application], history: History) -> dict[str, Run]:
    """For a dry run: the stored run of each name or id in `after` that is not one of these."""
    own = {each.name: new_run("", each, 0, 0.0) for each in applications}
    wanted = {after.application for each in applications for after in each.after} - own.keys()
    stored = {text: run for text in wanted if (run := history.find(text))}
    for application in applications:
        bind_new(application, (stored | own).get, history, own)
    return stored
