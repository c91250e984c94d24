"""What `explain` says of a run that has ended, and that the core has forgotten."""

from collections.abc import Iterator

from offerkit.model.durations import show_duration, time_since
from offerkit.model.errors import printable
from offerkit.model.explanations import Explanation
from offerkit.model.runs import ENDINGS, Executor, Run
from offerkit.responses import Brief
from offerkit.service.status import Statuses

_FAILURES_SHOWN = 5


def explain_end(statuses: Statuses, run: Run, now: float) -> Explanation:
    brief = statuses.brief(run.id, run.id, now)
    failed = statuses.history.failed(run, _FAILURES_SHOWN)
    lines = (*_outcome(run, brief, now), *(_failure(each) for each in failed if each.attempts))
    text = "\n".join(map(printable, lines))
    return Explanation(run.application.name, run.application.queue, run.state, text=text)


def _outcome(run: Run, brief: Brief, now: float) -> Iterator[str]:
    elapsed, ago = brief["elapsed"], time_since(run.ended or now, now)
    how_long = "before it started" if elapsed is None else f"after {show_duration(elapsed)}"
    why = f": {run.reason}" if run.reason else ""
    yield f"{run.application.name} ({run.id}) {ENDINGS[run.state]} {ago} ago, {how_long}{why}."
    if counts := brief["counts"]:
        yield f"Executors: {', '.join(f'{count:,} {state}' for state, count in counts.items())}."


def _failure(executor: Executor) -> str:
    last = executor.attempts[-1]
    cause = last.reason or (last.state if last.exit_code is None else f"exit code {last.exit_code}")
    return f"  {executor.group}/{executor.index} on {last.node}: {cause}"
