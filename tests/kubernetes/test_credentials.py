"""Who offerkit is to the real API server, with each kind of user that a kubeconfig may have."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from offerkit import InputError
from offerkit_kubernetes.api import ApiError
from tests.kubernetes.access import Plugin, admin_token, api_for, cluster_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def who(api):
    return api.call("POST", REVIEWS, {})["status"]["userInfo"]


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


@pytest.fixture
def connect(kube, tmp_path):
    return lambda user: api_for(tmp_path, cluster_of(kube), user)


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr("offerkit_kubernetes.credentials._BETWEEN_RENEWALS", 0)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo hunter2; exit 3", "exited with 3"),
        ("echo hunter2", "did not print an ExecCredential"),
        ("""echo '{"status": {"clientKeyData": "hunter2"}}'""", "gave neither a token nor"),
        ("exec sleep 60", "did not end in"),
    ],
)
def test_a_plugin_that_fails_is_run_again(
    kube, connect, tmp_path, at_once, monkeypatch, caplog, script, cause
):
    plugin = Plugin(tmp_path)
    plugin.gives(token="lapsed")
    api = connect(plugin.user)
    plugin.does(script)
    with monkeypatch.context() as patch:
        if "sleep" in script:
            patch.setattr("offerkit_kubernetes.credential_plugin._LONGEST_RUN", 0.1)
        with pytest.raises(ApiError, match=f"the credential plugin sh {cause}") as error:
            who(api)
        with pytest.raises(InputError, match=cause):
            connect(plugin.user)
    assert error.value.status == 401
    assert "hunter2" not in str(error.value) + caplog.text
    plugin.gives(token=admin_token(kube))
    assert who(api)["username"] == "admin"


@pytest.mark.parametrize("seconds_left", [200, -200])
def test_a_token_near_its_expiry_is_fetched_once(kube, connect, tmp_path, at_once, seconds_left):
    plugin = Plugin(tmp_path, provideClusterInfo=True)
    plugin.gives(token=admin_token(kube), expirationTimestamp=in_seconds(seconds_left))
    api = connect(plugin.user)
    assert {who(api)["username"] for _ in range(20)} == {"admin"}
    [request] = plugin.requests()
    assert request["spec"]["cluster"]["server"] == f"https://127.0.0.1:{kube.lab.port}"


def test_an_expired_token_is_replaced_before_it_is_refused(kube, connect, tmp_path):
    other = kube.lab.kubectl("create", "token", "default").strip()
    plugin = Plugin(tmp_path)
    plugin.gives(token=admin_token(kube), expirationTimestamp=in_seconds(2))
    api = connect(plugin.user)
    plugin.gives(token=other)
    eventually(lambda: who(api)["username"] == "system:serviceaccount:default:default")


def test_refusals_do_not_each_run_the_plugin(connect, tmp_path, monkeypatch):
    monkeypatch.setattr("offerkit_kubernetes.credentials._BETWEEN_RENEWALS", 600)
    plugin = Plugin(tmp_path)
    plugin.gives(token="lapsed")
    api = connect(plugin.user)
    for _ in range(10):
        with pytest.raises(ApiError, match="Unauthorized"):
            who(api)
    assert len(plugin.requests()) == 2


def test_being_taken_for_anonymous_has_the_credentials_read_anew(kube, connect, tmp_path, at_once):
    (tmp_path / "token").write_text("")
    api = connect({"tokenFile": "token"})
    with pytest.raises(ApiError, match="system:anonymous") as error:
        api.call("GET", "/api/v1/nodes")
    assert error.value.status == 401
    (tmp_path / "token").write_text(admin_token(kube) + "\n")
    assert who(api)["username"] == "admin"


def test_a_token_that_cannot_be_sent_is_not_quoted(connect):
    with pytest.raises(ApiError, match="control character") as error:
        who(connect({"token": "hunter2\nhunter2"}))
    assert "hunter2" not in str(error.value)


def test_impersonation_gives_the_identity_that_kubectl_gets(kube, connect, tmp_path):
    extra = {"example.com/scopes": ["a", "b, c"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": extra}
    api = connect({"token": admin_token(kube)} | user)
    theirs = kube.lab.kubectl("auth", "whoami", "-ojson", "--kubeconfig", tmp_path / "kubeconfig")
    groups = ["x", "y", "system:authenticated"]
    expected = {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    assert who(api) == json.loads(theirs)["status"]["userInfo"] == expected
    with pytest.raises(ApiError, match='User "zoë" cannot list') as error:
        api.stream("/api/v1/nodes", 5)
    assert error.value.status == 403


@pytest.mark.parametrize(
    ("user", "cause"),
    [({"as-groups": ["x"]}, "need `as`"), ({"as": "a", "as-groups": "x"}, "must be a list")],
)
def test_impersonation_that_is_incomplete_is_refused(connect, user, cause):
    with pytest.raises(InputError, match=cause):
        connect(user)
