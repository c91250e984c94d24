"""Applications that wait for others: binding `after` to runs, and the order to submit them in."""

from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter

from offerkit.model.applications import Application, When
from offerkit.model.errors import InputError, listed, quote
from offerkit.model.runs import ENDINGS, Awaited, Run, RunState

# The newest run with this name, live or ended, or else the run with this id.
FindRun = Callable[[str], Run | None]

_SHOWN = 8  # Of a cycle's applications.
_VERBS = {When.FINISHED: "finish", When.FAILED: "fail", When.ENDED: "end"}


class CycleInputError(InputError):
    def __init__(self, names: Sequence[str]) -> None:
        shown = [*names[:_SHOWN], *["..."] * (len(names) > _SHOWN), names[0]]
        super().__init__(f"these wait for each other: {' after '.join(shown)}", "after")
        self.application = names[0]


def bind(application: Application, find: FindRun) -> tuple[Awaited, ...]:
    """The runs that its `after` means at this moment, for `Run.awaits`."""
    awaits = []
    for place, each in enumerate(application.after):
        if (run := find(each.application)) is None:
            message = f"no application is named {quote(each.application)}"
            raise InputError(message, f"after[{place}]")
        awaits.append(awaiting(run, each.when))
    return tuple(awaits)


def awaiting(run: Run, when: When) -> Awaited:
    return Awaited(run.id, run.application.name, when, None if run.ended is None else run.state)


def in_order(applications: Sequence[Application]) -> list[Application]:
    """In their own order, except that each is put off until those that it comes after."""
    places = {application.name: place for place, application in enumerate(applications)}
    earlier = {
        place: [places[a.application] for a in application.after if a.application in places]
        for place, application in enumerate(applications)
        if application.after
    }
    if not earlier:
        return list(applications)
    try:
        ranks: dict[int, tuple[int, int]] = {}
        for place in TopologicalSorter(earlier).static_order():
            behind = ((ranks[other][0], ranks[other][1] + 1) for other in earlier.get(place, ()))
            ranks[place] = max([(place, 0), *behind])
    except CycleError as error:
        raise CycleInputError([applications[n].name for n in error.args[1][:0:-1]]) from None
    order = sorted(range(len(applications)), key=lambda place: ranks.get(place, (place, 0)))
    return [applications[place] for place in order]


def goal_of(awaited: Awaited) -> str:
    return f"{awaited.application} to {_VERBS[awaited.when]}"


def why_never(awaited: Awaited) -> str:
    return f"it needs {goal_of(awaited)}, but that {ENDINGS[awaited.result or RunState.KILLED]}"


def why_held(run: Run) -> str | None:
    """Whom it still waits for."""
    unmet = run.unmet
    return f"it waits for {listed(list(map(goal_of, unmet)))}" if unmet else None


def why_broken(run: Run) -> str | None:
    """Why its `after` can no longer come true."""
    return next((why_never(each) for each in run.unmet if each.result), None)
