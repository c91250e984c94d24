import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.both_stores


def test_sending_a_live_application_again_is_harmless_and_another_is_a_conflict(server):
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: server.post("a", cpu=1), range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    [first] = {response.json()["id"] for response in responses}
    assert server.post("a", cpu=2).status_code == 409
    for _ in range(2):
        assert server.http.delete("/v1/applications/a").json()["state"] == "killed"
    assert server.submit("a", cpu=2)["id"] != first
    assert server.get("/v1/applications/a", id=first)["state"] == "killed"


def test_errors_are_json_and_name_the_field(server):
    def error(response):
        return response.status_code, response.json()["field"]

    assert error(server.post("a", gpu=1.5)) == (422, "executors[0].resources.gpu")
    assert error(server.post("a", cpu=1, queue="x")) == (422, "queue")
    assert error(server.http.get("/v1/applications?limit=0")) == (422, "limit")
    assert error(server.http.get("/v1/applications/none")) == (404, None)
    assert error(server.http.get("/nowhere")) == (404, None)
    for body in (b"{", b"\xff", b"[" * 100_000, b'{"name": 1, "name": 2}'):
        assert error(server.http.post("/v1/applications", content=body)) == (400, None)


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(fake):
    server = fake(server={"max_body_bytes": 1000}).start()
    for content in (b" " * 1001, iter([b" " * 600] * 2)):
        assert server.http.post("/v1/applications", content=content).status_code == 413


def test_work_past_the_servers_limit_is_refused_until_some_ends(fake):
    server = fake(server={"max_executors": 10}).start()
    server.submit("a", cpu=1, count=8)
    assert server.post("b", cpu=1, count=3).status_code == 503
    server.http.delete("/v1/applications/a")
    eventually(lambda: server.post("b", cpu=1, count=3).status_code == 201)


def test_the_list_is_paged(server):
    for n in range(5):
        server.submit(f"a{n}", cpu=1000 if n == 3 else 1)
    first = server.get("/v1/applications", limit=3)
    second = server.get("/v1/applications", limit=3, before=first["next"])
    names = [run["name"] for page in (first, second) for run in page["applications"]]
    assert (names, second["next"]) == (["a4", "a3", "a2", "a1", "a0"], None)
    server.until("a4", "running")
    [pending] = server.get("/v1/applications", state="pending")["applications"]
    assert (pending["name"], pending["counts"]) == ("a3", {"pending": 1})


def test_open_reads_hide_secrets_and_open_no_change(fake):
    server = fake(server={"open_reads": True}).start()
    secret = "hunter2"
    server.submit("a", cpu=1, env={"KEY": secret}, command=["x", secret], mesos={"x": secret})
    nobody = server.client(None)
    assert server.status("a")["groups"][0]["env"] == {"KEY": secret}
    assert secret not in nobody.get("/v1/applications/a").raise_for_status().text
    assert nobody.delete("/v1/applications/a").status_code == 401
    assert nobody.post("/v1/applications", json=app_document("b", cpu=1)).status_code == 401


def test_the_openapi_document_describes_the_bodies_and_needs_the_right_token(server):
    schemas = server.get("/openapi.json")["components"]["schemas"]
    assert "executors" in schemas["ApplicationEntry"]["properties"]
    for token in (None, "wrong"):
        assert server.client(token).get("/openapi.json").status_code == 401


def test_tls(fake, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = fake(server={"tls_certificate": certificate, "tls_key": key})
    server.start(verify=ssl.create_default_context(cafile=certificate))
    assert "CERTIFICATE_VERIFY_FAILED" in server.run("nodes", status=1).stderr
    server.env["SSL_CERT_FILE"] = certificate
    assert server.url.startswith("https:")
    assert "gpu-0" in server.run("nodes").stdout


def test_metrics_reservations_and_declines(fake):
    server = fake(reservations={"delay": 0}).start()
    server.submit("a", gpu=5, count=2)
    server.submit("big", gpu=8)
    [reservation] = eventually(lambda: server.get("/v1/reservations")["reservations"])
    assert (reservation["application"], reservation["node"]) == ("big", "gpu-0")
    assert server.metric("offerkit_pending_asks") == server.metric("offerkit_reservations") == 1
    assert server.metric('offerkit_utilisation_ratio{resource="gpu"}') == 10 / 16
    assert server.metric("offerkit_wait_seconds_count") == 2
    assert server.metric("offerkit_cycle_seconds_count") > 0
    assert server.metric('offerkit_offers_total{outcome="accepted",reason=""}') == 2
    assert server.metric('offerkit_offers_total{outcome="declined",reason="nothing-wanted"}') >= 3
    assert {entry["node"] for entry in server.get("/v1/declines")["declines"]} == {
        "cpu",
        "gpu-0",
        "gpu-1",
    }


@pytest.mark.parametrize("route", ["node-utilizations", "node-utilization"])
def test_the_utilisation_routes_serve_the_live_cluster(server, route):
    server.submit("a", cpu=1, gpu=4)
    server.until("a", "running")
    data = server.get(f"/ws/v1/scheduler/{route}")
    gpus = data if route == "node-utilization" else data[0]["utilizations"][1]
    assert gpus["type"] == "nvidia.com/gpu"
    assert gpus["utilization"][4] == {
        "bucketName": "40-50%",
        "numOfNodes": 1,
        "nodeNames": ["gpu-0"],
    }
