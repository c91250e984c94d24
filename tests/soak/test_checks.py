"""That the soak's checks can fail."""

import pytest

from tests.kubernetes.devices import result
from tests.soak.diary import Diary
from tests.soak.faults import within
from tests.soak.ledger import Attempt, Ledger
from tests.soak.pod_records import PodRecords
from tests.soak.run import Soak
from tests.soak.servers import Servers
from tests.soak.work import RACKS, Work

pytestmark = pytest.mark.soak


@pytest.fixture
def ledger(tmp_path):
    ledger, job = Ledger(Diary(tmp_path), {n: {"cpu": 2} for n in RACKS}), Work("job", "job", 1, 3)
    works = (job, Work("gang", "gang", 1, 2), Work("next", "pipeline", 1, after=job))
    ledger.works = {work.name: work for work in works}
    return ledger


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ("job 0 0 a live; job 0 0 a ended; job 0 1 b live", None),
        ("job 0 0 a live; job 0 1 b live", "is live at once with job/0 (attempt 0 on a)"),
        ("job 0 0 a live; job 0 0 a forgotten; job 0 1 b live; job 0 0 a live", "at once"),
        ("job 0 0 a ended; job 0 0 b live", "is launched a second time"),
        ("job 0 0 a succeeded; job 0 1 a live", "runs again after job/0 (attempt 0 on a)"),
        ("job 0 0 a live; job 1 0 a live; job 2 0 a live", "cpu is over-committed"),
        ("gang 0 0 a live; gang 1 0 c live", "is in another rack"),
        ("gang 0 0 a succeeded; gang 1 0 b ended; gang 0 1 c live; gang 1 1 d live", None),
        ("gang 0 0 a succeeded; gang 1 0 b succeeded; gang 0 1 a live", "runs again"),
        ("job 0 0 a succeeded; job 1 0 a succeeded; job 2 0 a succeeded; next 0 0 a live", None),
        ("job 0 0 a succeeded; job 1 0 a succeeded; job 2 0 a live; next 0 0 a live", "before job"),
    ],
)
def test_the_ledger_tells_a_lawful_history_from_another(ledger, history, problem):
    for entry in history.split("; "):
        name, index, number, node, state = entry.split()
        attempt = Attempt(name, int(index), int(number), node, {"cpu": 1})
        ledger.record((name, index, number, node), attempt, state)
    assert len(ledger.diary.problems) == bool(problem)
    assert all(problem in each for each in ledger.diary.problems)


def test_shares_beyond_a_gpu_are_a_problem(ledger):
    records = PodRecords(ledger.diary, ledger)
    for name, memory in (("first", "60Gi"), ("second", "20Gi"), ("third", "1Mi")):
        assert not ledger.diary.problems
        results = [result("a", "gpu-0", consumedCapacity={"memory": memory})]
        records.take("claims", name, {"status": {"allocation": {"devices": {"results": results}}}})
    assert ledger.diary.problems == ["a/gpu-0 is over-committed by ['first', 'second', 'third']"]


def test_two_servers_on_separate_states_are_caught(diary, database, on_mesos):
    servers = Servers(diary, on_mesos, database, [database.new_database() for _ in range(2)])
    work = on_mesos.ledger.works["job"] = Work("job", "job", 600)
    signs = ("two servers say that they lead", "is live at once with job/0", "of job/0 ran at once")

    def unseen():
        return [sign for sign in signs if sign not in "\n".join(diary.problems)]

    with Soak(diary, on_mesos, servers, seed=0).watched():
        assert within(
            60, lambda: all(each.word.term and each.word.ready for each in servers.members)
        )
        for member in servers.members:
            member.http.post("/v1/applications", json=work.document(on_mesos.process(600)))
        within(60, lambda: not unseen())
    assert not unseen()
    diary.passed = True
