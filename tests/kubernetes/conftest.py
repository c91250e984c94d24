import secrets
from types import SimpleNamespace

import pytest
import yaml

from tests.kubernetes.access import admin_token
from tests.kubernetes.peers import Peers
from tests.kubernetes.relay import relaying


@pytest.fixture
def scheduler(servers):
    def make(kube, kubeconfig=None, **settings):
        settings.setdefault("server", {"check_invariants_every": "100ms"})
        flags = ("--backend", "kubernetes", "--kubeconfig", kubeconfig or kube.lab.shipped)
        return servers(*flags, **settings)

    return make


@pytest.fixture
def server(kube, scheduler):
    return scheduler(kube).start()


@pytest.fixture
def peers(kube):
    """It goes before `server`, which is slow to see kinds that are defined after its start."""
    return Peers(kube)


@pytest.fixture
def account(kube, tmp_path):
    """A user of its own, who may do what `allow` was last given."""
    name = f"user-{secrets.token_hex(4)}"
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}

    def allow(*rules):
        role = common | {"kind": "ClusterRole", "rules": list(rules)}
        (tmp_path / "role.yaml").write_text(yaml.safe_dump(role))
        kube.lab.kubectl("apply", "--validate=false", "-f", tmp_path / "role.yaml")

    subjects, role = [{"kind": "User", "name": name}], {"kind": "ClusterRole", "name": name}
    kube.create("clusterrolebindings", common | {"subjects": subjects, "roleRef": role})
    return SimpleNamespace(allow=allow, user={"token": admin_token(kube), "as": name})


@pytest.fixture
def relay(kube, tmp_path):
    with relaying(kube, tmp_path) as made:
        yield made
