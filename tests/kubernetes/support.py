from tests.support.waiting import eventually


def bound(kube, name):
    return eventually(lambda: kube.node_of(name))


def waits(kube, name, text=""):
    return eventually(lambda: (c := kube.condition(name)) and text in c["message"] and c)


def nodes_of(kube, prefix):
    """The node of each live pod whose name starts so, in name order."""
    pods = (p for p in kube.list("pods") if p["metadata"]["name"].startswith(prefix))
    live = (p for p in pods if p["status"]["phase"] in ("Pending", "Running"))
    return [p["spec"].get("nodeName") for p in live if "deletionTimestamp" not in p["metadata"]]


def all_bound(kube, prefix, count):
    return eventually(lambda: len(at := nodes_of(kube, prefix)) == count and all(at) and at)


def none_bound(kube, prefix, count, why):
    """Waits until each of so many pods has been told why it waits."""
    eventually(lambda: len(nodes_of(kube, prefix)) == count)
    for name in kube.placements():
        if name.startswith(prefix):
            waits(kube, name, why)
    assert nodes_of(kube, prefix) == [None] * count


def used(server, resource="gpu"):
    """What each queue uses, in whole units."""
    queues = server.get("/v1/queues")["queues"]
    return {q["name"]: amount / 1000 for q in queues if (amount := q["used"].get(resource))}


def applications(server):
    """Each run's name, queue and state, oldest first."""
    runs = server.get("/v1/applications")["applications"]
    return [(run["name"], run["queue"], run["state"]) for run in reversed(runs)]
