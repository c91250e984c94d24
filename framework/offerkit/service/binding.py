"""Binding `after` to the runs that a server knows."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from offerkit.model.applications import Application
from offerkit.model.errors import InputError, suggest
from offerkit.model.pipelines import FindRun, bind, in_order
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


def bind_again(run: Run, find: FindRun) -> tuple[Awaited, ...]:
    """For a retry. What was met, by a run that has since been pruned, stays met."""
    if not run.unmet:
        return ()
    pruned = {
        after.application: replace(
            run, id=each.run, application=Application(each.application, ()), state=each.result
        )
        for after, each in zip(run.application.after, run.awaits, strict=True)
        if each.is_met
    }
    return bind(run.application, lambda text: find(text) or pruned.get(text))


def stored_for(applications: Sequence[Application], history: History) -> dict[str, Run]:
    """For a dry run: the stored run of each name or id in `after` that is not one of these."""
    own = {each.name: new_run("", each, 0, 0.0) for each in applications}
    wanted = {after.application for each in applications for after in each.after} - own.keys()
    stored = {text: run for text in wanted if (run := history.find(text))}
    for application in applications:
        bind_new(application, (stored | own).get, history, own)
    return stored
