"""No write lands after the term, by what the real API server has stored."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError, path_of
from offerkit_kubernetes.fence import Fence
from offerkit_kubernetes.settings import KubernetesSettings
from tests.kubernetes.access import write_kubeconfig
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

PODS = path_of("pods", "default")
WRITES = {
    "create": ("POST", PODS, pod("create")),
    "bind": (
        "POST",
        f"{PODS}/bind/binding",
        {"metadata": {"name": "bind"}, "target": {"name": "n"}},
    ),
    "patch": ("PATCH", f"{PODS}/patch", {"metadata": {"labels": {"a": "b"}}}, MERGE_PATCH),
    "delete": ("DELETE", f"{PODS}/delete"),
    "evict": ("POST", f"{PODS}/evict/eviction", {"metadata": {"name": "evict"}}),
}


def fenced(kubeconfig, lease_left):
    api = Api(KubernetesSettings(kubeconfig=str(kubeconfig)))
    api.put_behind(Fence(lease_left))
    return api


@pytest.fixture
def landed(kube):
    """Gives the writes that have had an effect."""

    def versions():
        return {p["metadata"]["name"]: p["metadata"]["resourceVersion"] for p in kube.list("pods")}

    kube.create("nodes", node("n"))
    kube.create("pods", *(pod(name) for name in WRITES if name != "create"))
    before = versions()
    return lambda: {name for name, _ in versions().items() ^ before.items()}


def send_all(kube, make_lease):
    """Each with a lease of its own. Gives the errors."""

    def send(api, write):
        try:
            api.call(*write)
        except ApiError as error:
            return error

    # The official client cannot load a kubeconfig in several threads at once.
    apis = [fenced(kube.lab.shipped, make_lease()) for _ in WRITES]
    with ThreadPoolExecutor(len(WRITES)) as pool:
        return list(pool.map(send, apis, WRITES.values()))


def test_every_kind_of_write_passes_within_the_term(kube, landed):
    assert not any(send_all(kube, lambda: lambda: 60))
    assert landed() == set(WRITES)


@pytest.mark.parametrize("lefts", [[], [60], [60, 1]], ids=["over", "ends", "too short"])
def test_no_body_is_sent_unless_the_term_outlasts_the_deadline(kube, landed, lefts):
    def make_lease():
        answers = iter(lefts)
        return lambda: next(answers, 0)

    errors = send_all(kube, make_lease)
    assert {str(error) for error in errors} == {"not sent, as this server does not lead"}
    assert landed() == set()


def test_a_body_that_is_held_up_after_the_last_check_never_lands(kube, landed):
    checked = []

    def make_lease():
        calls = count()

        def lease_left():
            if next(calls) == 1:  # As a process that is frozen with the answer in its hand.
                time.sleep(1.5)
                checked.append(True)
            return 1

        return lease_left

    assert all(send_all(kube, make_lease))
    time.sleep(0.5)  # The API server goes on with a request after it has answered 504.
    assert (len(checked), landed()) == (len(WRITES), set())


def test_a_refusal_ahead_of_the_body_does_not_spoil_the_next_write(kube):
    api = fenced(kube.lab.shipped, lambda: 60)
    with pytest.raises(ApiError, match="forbidden"):
        api.call("POST", path_of("pods", "kube-system"), pod("p"))
    assert api.call("POST", PODS, pod("p"))["metadata"]["name"] == "p"


def test_a_connection_that_is_owed_a_body_is_not_used_again(tmp_path):
    """The API server closes such a connection itself, and a proxy need not."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle_expect_100(self):
            ports.append(self.client_address[1])
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return False

    ports = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        api = fenced(write_kubeconfig(tmp_path, cluster, {}), lambda: 60)
        for _ in range(2):
            with pytest.raises(ApiError, match="403"):
                api.call("POST", PODS, pod("p"))
        api.close()
        server.shutdown()
    assert len(set(ports)) == 2


def test_a_write_is_not_tried_again_after_a_429_once_the_term_is_over(kube, relay):
    def too_many(write):
        tries.append(write)
        return 429 if len(tries) == 1 else None

    tries, relay.before = [], too_many
    with pytest.raises(ApiError, match="does not lead"):
        fenced(relay.kubeconfig, lambda: 0 if tries else 60).call("POST", PODS, pod("p"))
    assert (len(tries), kube.list("pods")) == (1, [])


def test_closing_waits_for_a_write_that_is_under_way_and_lets_no_other_out(kube, relay):
    arrived, go_on = threading.Event(), threading.Event()
    relay.before = lambda write: arrived.set() or (go_on.wait(30) and None)
    api = fenced(relay.kubeconfig, lambda: 60)
    with ThreadPoolExecutor() as pool:
        pool.submit(api.call, "POST", PODS, pod("early"))
        assert arrived.wait(30)
        closing = pool.submit(lambda: api.close() or list(kube.placements()))
        eventually(lambda: not api.fence.left())
        with pytest.raises(ApiError, match="not sent"):
            api.call("POST", PODS, pod("late"))
        time.sleep(0.2)
        go_on.set()
        assert closing.result() == ["early"]


def test_closing_waits_out_the_deadline_of_a_write_whose_fate_is_unknown(kube, relay):
    relay.before = lambda write: 502
    api, began = fenced(relay.kubeconfig, lambda: 1), time.monotonic()
    with pytest.raises(ApiError, match="502"):
        api.call("POST", PODS, pod("p"))
    api.close()
    assert time.monotonic() - began >= 0.75
