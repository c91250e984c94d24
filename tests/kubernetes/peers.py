"""Objects as other schedulers' operators make them, and stand-ins for their definitions."""

from tests.labs.kubernetes.lab import pod
from tests.support.waiting import eventually

VOLCANO = "scheduling.volcano.sh/v1beta1/PodGroup"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1/PodGroup"
KAI = "scheduling.run.ai/v2alpha2/PodGroup"
VOLCANO_JOB = "batch.volcano.sh/v1alpha1/Job"
PYTORCH_JOB = "kubeflow.org/v1/PyTorchJob"
RAY_CLUSTER = "ray.io/v1/RayCluster"
JOB_SET = "jobset.x-k8s.io/v1alpha2/JobSet"
LEADER_WORKER_SET = "leaderworkerset.x-k8s.io/v1/LeaderWorkerSet"
KINDS = (
    *(VOLCANO, COSCHEDULING, KAI),
    *(VOLCANO_JOB, PYTORCH_JOB, RAY_CLUSTER, JOB_SET, LEADER_WORKER_SET),
)
GROUP_NAME = "scheduling.k8s.io/group-name"


def _path(kind, name=""):
    api, _, singular = kind.rpartition("/")
    return f"/apis/{api}/namespaces/default/{singular.lower()}s/{name}".rstrip("/")


def _definition(kind):
    group, version, singular = kind.split("/")
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True}
    served["schema"] = {"openAPIV3Schema": anything}
    served["subresources"] = {} if kind == VOLCANO else {"status": {}}
    return {
        "metadata": {
            "name": f"{singular.lower()}s.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": f"{singular.lower()}s", "kind": singular},
            "versions": [served],
        },
    }


class Peers:
    def __init__(self, kube):
        self.http = kube.http
        for kind in KINDS:
            if not self.http.delete(_path(kind)).is_success:
                kube.create("customresourcedefinitions", _definition(kind))
        eventually(lambda: all(self.http.get(_path(kind)).is_success for kind in KINDS))

    def create(self, kind, name, spec, owner=None, **metadata):
        api, _, singular = kind.rpartition("/")
        body = {"apiVersion": api, "kind": singular, "metadata": {"name": name, **metadata}}
        body = owned(body | {"spec": spec}, owner) if owner else body | {"spec": spec}
        return self.http.post(_path(kind), json=body).raise_for_status().json()

    def delete(self, kind, name):
        self.http.delete(_path(kind, name)).raise_for_status()

    def status(self, kind, name):
        return self.http.get(_path(kind, name)).json().get("status", {})


def owned(body, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    body["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return body


def template(**fields):
    made = pod("", **fields)
    del made["metadata"]["name"]
    return made


def job(name, count, completions=None, spec=None, of_job=None, **fields):
    """An Indexed Job. `of_job` is its own metadata, and `fields` are its pods'."""
    own = {"completionMode": "Indexed", "parallelism": count, "completions": completions or count}
    own["template"] = template(restartPolicy="Never", **fields)
    return {"metadata": {"name": name, **(of_job or {})}, "spec": own | (spec or {})}


def replicated(name, count, spec=None, labels=None, **fields):
    """A Deployment, a StatefulSet, or without a count a DaemonSet."""
    own = {"selector": {"matchLabels": {"app": name}}} | ({"replicas": count} if count else {})
    own["template"] = template(labels={"app": name} | (labels or {}), **fields)
    return {"metadata": {"name": name}, "spec": own | (spec or {})}
