"""Staying with a job of `offerkit run`: why it waits, its output, its end, and killing it."""

import signal
import time
from contextlib import suppress

from offerkit.cli.interrupts import Interrupted, Interrupts
from offerkit.cli.output import note, print_json
from offerkit.cli.status_report import name_of
from offerkit.cli.streams import Streams
from offerkit.client.client import Client
from offerkit.client.patience import patiently
from offerkit.model.errors import InputError, OperationError
from offerkit.responses import Brief, Status

# In seconds:
_FIRST_QUESTION, _SLOWEST_QUESTIONS = 1.0, 30.0  # Each costs the server a copy of its state.
_KILL_WITHIN = 30.0


def attend(client: Client, job: Brief, interrupts: Interrupts, as_json: bool) -> int:
    """Returns the status to exit with."""
    try:
        with interrupts.allowed():
            ended = _follow(client, job, as_json)
            if as_json:
                print_json(ended)
    except Interrupted:
        _kill(client, job)
        return 128 + interrupts.number
    except BrokenPipeError:
        _kill(client, job)
        return 128 + signal.SIGPIPE
    except OSError as error:
        note(f"cannot write the output: {error.strerror}")
        _kill(client, job)
        return 1
    except (InputError, OperationError):
        _say_it_may_go_on(job)
        raise
    if ended["state"] == "finished":
        return 0
    note(f"{job['id']} {ended['state']}" + (f": {ended['reason']}" if ended["reason"] else ""))
    return _exit_code(ended)


def _follow(client: Client, job: Brief, as_json: bool) -> Status:
    run = patiently(lambda: client.status(job))
    streams = Streams(client, run, True, len(run["executors"]) > 1, as_json)
    progress = _Progress(client)
    for run in streams.statuses():
        for executor in run["executors"]:
            for attempt in executor["attempts"]:
                streams.show(executor, attempt)
        if run["ended"] is None:
            progress.tell(run)
    return run


def _exit_code(run: Status) -> int:
    """That of the executor that failed first. The others were then stopped, and count as killed."""
    failed = [a for e in run["executors"] for a in e["attempts"] if a["state"] == "failed"]
    code = min(failed, key=lambda each: each["end"] or 0)["exit_code"] if failed else None
    return code if code and 0 < code < 256 else 1


def _kill(client: Client, job: Brief) -> None:
    try:
        state = patiently(lambda: client.kill(job), _KILL_WITHIN)["state"]
        note(f"{job['id']} {state}")
    except (InputError, Interrupted, OperationError):
        _say_it_may_go_on(job)


def _say_it_may_go_on(job: Brief) -> None:
    note(f"the job may still be live; `offerkit kill {job['id']}` ends it")


class _Progress:
    """Says what keeps a job from running, whenever that changes."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._said: str | None = None
        self._setbacks: set[tuple[str, int]] = set()
        self._ask_soon()

    def _ask_soon(self) -> None:
        self._pause = _FIRST_QUESTION
        self._ask_at = time.monotonic() + self._pause

    def tell(self, run: Status) -> None:
        self._tell_setbacks(run)
        if not any(executor["state"] == "pending" for executor in run["executors"]):
            self._ask_soon()
        if (words := self._words(run)) and words != self._said:
            self._said = words
            note(f"{run['id']} {words}")

    def _tell_setbacks(self, run: Status) -> None:
        for executor in run["executors"]:
            for attempt in executor["attempts"]:
                key = (name_of(executor), attempt["number"])
                if (
                    attempt["state"] in ("killed", "lost", "preempted")
                    and key not in self._setbacks
                ):
                    self._setbacks.add(key)
                    why = f" ({attempt['reason']})" if attempt["reason"] else ""
                    note(f"{key[0]} was {attempt['state']}{why}; the job will start again")

    def _words(self, run: Status) -> str | None:
        executors = run["executors"]
        if any(executor["state"] == "pending" for executor in executors):
            why = run["reason"] or self._explain(run)
            return why and f"is pending: {why}"
        for executor in executors:
            is_held_up = executor["state"] == "starting" or executor["unreachable"]
            if is_held_up and (why := executor["attempts"][-1]["reason"]):
                return f"is {executor['state']}: {why}"
        if self._said and all(executor["state"] == "running" for executor in executors):
            return "is running"
        return None

    def _explain(self, run: Status) -> str | None:
        if time.monotonic() < self._ask_at:
            return None
        why = None
        with suppress(InputError, OperationError):  # The job matters more than the answer.
            answer = self._client.explain(run)
            why = answer["set_aside"] or next((ask["summary"] for ask in answer["waiting"]), None)
        self._pause = min(2 * self._pause, _SLOWEST_QUESTIONS)
        self._ask_at = time.monotonic() + self._pause
        return why
