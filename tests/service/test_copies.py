import asyncio
import gc
import threading
import weakref
from concurrent.futures import Future
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest

from offerkit.core.scheduler import Views
from offerkit.model.capabilities import Capabilities
from offerkit.model.errors import NotFoundError
from offerkit.model.state import State
from offerkit.service.access import User
from offerkit.service.api.copies import Copies
from offerkit.service.api.questions import explain
from offerkit.service.inbox import BusyError
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.status import Statuses
from tests.support.world import World, app, nodes

ANN, BOB = User("ann", admin=False), User("bob", admin=False)


def make_copies(*applications):
    """On a loop that answers at once, and a clock that gains 1/8 s at each reading."""
    world, ticks = World(nodes("n", cpu=1)), count()
    world.submit(*applications)

    def look(read):
        future = Future()
        future.set_result(read(world.core.view))
        return future

    loop = SimpleNamespace(inbox=SimpleNamespace(look=look), clock=SimpleNamespace(now=float))
    return Copies(loop, lambda: next(ticks) / 8)


class SlowQuestions:
    """Questions that keep their copies until the block ends."""

    def __init__(self, copies):
        self._copies, self._tasks = copies, []
        self._entered, self._done = threading.Semaphore(0), threading.Event()
        self.copies_lent = []

    def _use(self, state, settings):
        self.copies_lent.append(state)
        self._entered.release()
        self._done.wait()

    async def ask(self, user, number, begin):
        """Asks `number` of them, and waits for `begin` of those to get a copy."""
        asked = (self._copies.for_question(user, self._use) for _ in range(number))
        self._tasks += map(asyncio.create_task, asked)
        await asyncio.sleep(0)
        for _ in range(begin):
            assert await asyncio.to_thread(self._entered.acquire, timeout=60)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        self._done.set()
        await asyncio.gather(*self._tasks)


def steps_allowed(copies, state=None):
    should_stop = copies.deadline(state)
    return next(steps for steps in count() if should_stop())


async def node_names(lend, *user):
    answer = lend(*user, lambda state, settings: [node.name for node in state.nodes])
    return await asyncio.wait_for(answer, 60)


def test_slow_questions_hold_up_no_other_user_and_no_snapshot_and_have_few_copies():
    async def main():
        copies = make_copies()
        async with SlowQuestions(copies) as slow:
            await slow.ask(ANN, 10, begin=2)
            assert await node_names(copies.for_question, BOB) == ["n"]
            assert len(slow.copies_lent) == 2
            await slow.ask(BOB, 10, begin=1)
            assert await node_names(copies.for_snapshot) == ["n"]
            assert len(slow.copies_lent) == 3
        assert len(slow.copies_lent) == 20

    asyncio.run(main())


def test_a_forecast_has_less_time_while_a_question_waits():
    async def main():
        copies = make_copies()
        async with SlowQuestions(copies) as slow:
            await slow.ask(ANN, 2, begin=2)
            assert steps_allowed(copies) == 24
            await slow.ask(ANN, 1, begin=0)
            assert steps_allowed(copies) == 2
        assert steps_allowed(copies) == 24

    asyncio.run(main())


@pytest.mark.parametrize(("waiting", "steps"), [(400, 24), (401, 2)])
def test_a_forecast_has_less_time_in_a_long_line_on_many_nodes(waiting, steps):
    state = State(1, 0, 0, nodes("n", cpu=1) * 5000)
    state.waiting_since = {f"a{number}": 0 for number in range(waiting)}
    assert steps_allowed(make_copies(), state) == steps


def test_copies_that_overlap_are_each_collected_and_leave_the_collector_on():
    class Cycle:
        def __init__(self):
            self.own = self

    copies, made, entered, done = make_copies(), [], threading.Event(), threading.Event()

    def use(state, settings):
        made.append(weakref.ref(cycle := Cycle()))
        if not entered.is_set():
            entered.set()
            done.wait(60)
        return id(cycle)

    async def main():
        slow = asyncio.create_task(copies.for_question(ANN, use))
        assert await asyncio.to_thread(entered.wait, 60)
        await copies.for_question(BOB, use)
        alive = [each() is not None for each in made]
        done.set()
        await slow
        return alive

    assert asyncio.run(main()) == [True, False]
    assert made[0]() is None and gc.isenabled()


def test_the_route_hands_its_forecast_the_deadline_or_in_a_long_line_has_none(
    tmp_path, monkeypatch
):
    copies = make_copies(*(app(f"a{i}", cpu=1, max_runtime=100) for i in range(40)))
    service = SimpleNamespace(
        copies=copies,
        front=SimpleNamespace(paused=False),
        backend=SimpleNamespace(capabilities=Capabilities()),
        statuses=Statuses(SqliteDatabase(tmp_path / "state.db")),
    )
    assert b"in about 1m40s" in asyncio.run(explain("a1", service, ANN)).body
    assert b"the forecast stopped there" in asyncio.run(explain("a39", service, ANN)).body
    monkeypatch.setattr("offerkit.service.api.copies._TOO_BUSY_TO_FORESEE", 38)
    assert b"too long for a forecast" in asyncio.run(explain("a39", service, ANN)).body
    with pytest.raises(NotFoundError):
        asyncio.run(explain("b", service, ANN))
    monkeypatch.setattr(Views, "explain_at_once", lambda *_: 1 / 0)
    assert b"the forecast stopped there" in asyncio.run(explain("a39", service, ANN)).body


def test_a_user_with_too_many_open_questions_is_refused_until_one_ends():
    copies = make_copies()
    with ExitStack() as held:
        for _ in range(15):
            held.enter_context(copies.admit(ANN))
        with pytest.raises(BusyError, match="16 of your"), copies.admit(ANN), copies.admit(ANN):
            pass
        held.enter_context(copies.admit(ANN))
        held.enter_context(copies.admit(BOB))
