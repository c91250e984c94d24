"""Kubeconfigs, credential plugins and accounts, for the tests of how the API server is reached."""

import json

import yaml

from offerkit_kubernetes.api import Api
from offerkit_kubernetes.settings import KubernetesSettings

EXEC_API = "client.authentication.k8s.io/v1"


def write_kubeconfig(folder, cluster, user):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def api_for(folder, cluster, user):
    return Api(KubernetesSettings(kubeconfig=str(write_kubeconfig(folder, cluster, user))))


def cluster_of(kube):
    return yaml.safe_load(kube.lab.kubeconfig.read_text())["clusters"][0]["cluster"]


def admin_token(kube):
    return kube.http.headers["Authorization"].removeprefix("Bearer ")


class Plugin:
    """A credential plugin that prints what it was last given, and notes each request."""

    def __init__(self, folder, **fields):
        self._folder = folder
        self.does("exit 1")
        script = 'echo "$KUBERNETES_EXEC_INFO" >>requests; . ./behaviour'
        command = {"apiVersion": EXEC_API, "command": "sh", "args": ["-c", script]}
        self.user = {"exec": command | fields}

    def does(self, script):
        (self._folder / "behaviour").write_text(script)

    def gives(self, **status):
        answer = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}
        (self._folder / "answer").write_text(json.dumps(answer))
        self.does("cat answer")

    def requests(self):
        return [json.loads(line) for line in (self._folder / "requests").read_text().splitlines()]


def rule(*resources, verbs=("list", "watch")):
    return {"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)}
