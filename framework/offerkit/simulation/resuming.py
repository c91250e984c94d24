"""Matching a workload file with a snapshot's state: what goes on, and what is submitted."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from offerkit.files.applications import ApplicationEntry
from offerkit.files.snapshots import StoredRun, live_runs
from offerkit.files.validation import validate
from offerkit.files.writing import application_document
from offerkit.model.applications import Application
from offerkit.model.state import State


def resume(state: State, applications: Sequence[Application]) -> dict[str, StoredRun]:
    """Leaves only the runs that go on in `state`, and returns them by their names in the file.

    `applications` come after those that they wait for. One that waits for a changed one is
    submitted anew, so that it waits for the new run.
    """
    stored = {each.application.name: each for each in live_runs(state)}
    going_on, new = {}, set()
    for application in applications:
        run = stored.get(application.name)
        follows_new = any(each.application in new for each in application.after)
        if run and not follows_new and _is_unchanged(run, application):
            run.set_run_times({g.name: g.process.runs_for for g in application.groups}.get)
            going_on[application.name] = run
        else:
            new.add(application.name)
    _keep_only(state, (each.run.id for each in going_on.values()))
    return going_on


def _is_unchanged(stored: StoredRun, application: Application) -> bool:
    """Run times aside, which a real cluster does not know and a user may add."""

    def timeless(application: Application) -> list[object]:
        groups = [replace(g, process=replace(g.process, runs_for=None)) for g in application.groups]
        return [replace(application, groups=()), *groups]

    written = validate(ApplicationEntry, application_document(stored.application))
    return timeless(written.to_application()) == timeless(application)


def _keep_only(state: State, ids: Iterable[str]) -> None:
    kept = {*ids, *(run.id for run in state.runs if run.ended is not None)}
    dropped = {run.id for run in state.runs} - kept
    asks = {e.workload.id for e in state.executors if e.workload and e.run in dropped}
    for run in (run for run in state.runs if run.id in dropped):
        asks.update(p.ask for p in state.promises if p.ask.startswith(f"{run.id}."))
    state.runs = [run for run in state.runs if run.id in kept]
    state.executors = [executor for executor in state.executors if executor.run in kept]
    state.promises = [promise for promise in state.promises if promise.ask not in asks]
    broken = {r.ask for r in state.reservations if r.run in dropped or asks.intersection(r.members)}
    state.reservations = [record for record in state.reservations if record.ask not in broken]
