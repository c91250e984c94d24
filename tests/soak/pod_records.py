"""Pods as attempts in the ledger, and the rules for their claims on devices."""

from offerkit.model.resources import parse_quantity
from tests.kubernetes.devices import results_of
from tests.soak.ledger import ENDED, FORGOTTEN, LIVE, SUCCEEDED, Attempt

GPU_GIB = 80


def _attempt(pod):
    name, labels = pod["metadata"]["name"], pod["metadata"].get("labels", {})
    requests = pod["spec"]["containers"][0]["resources"]["requests"]
    amounts = {key: parse_quantity(text) for key, text in requests.items()}
    name = labels.get("offerkit/run", name).split("-")[0]
    index, number = (int(labels.get(f"offerkit/{key}", 0)) for key in ("index", "attempt"))
    return Attempt(name, index, number, pod["spec"]["nodeName"], amounts)


def _is_stopped(pod):
    return bool(pod["metadata"].get("deletionGracePeriodSeconds"))


def _state(pod):
    phase = pod["status"]["phase"]
    if phase not in ("Succeeded", "Failed"):
        return LIVE
    # A process that is told to stop may exit with 0, and has not finished for all that.
    return SUCCEEDED if phase == "Succeeded" and not _is_stopped(pod) else ENDED


def _taken(result):
    """How much of its device an allocation has."""
    memory = result.get("consumedCapacity", {}).get("memory", f"{GPU_GIB}Gi")
    return parse_quantity(memory) / (GPU_GIB << 30)


class PodRecords:
    def __init__(self, diary, ledger):
        self.diary, self.ledger = diary, ledger
        self.pods, self.allocated = {}, {}  # By name.
        self._nodes = set()

    def take(self, kind, name, made):
        takers = {"nodes": self._take_node, "pods": self._take_pod, "claims": self._take_claim}
        takers[kind](name, made)

    def _take_node(self, name, node):
        """A deleted node is a machine that is gone. Its pods say nothing of what runs."""
        if node:
            self._nodes.add(name)
            return
        self._nodes.remove(name)
        for uid, attempt in list(self.ledger.live.items()):
            if attempt.node == name:
                self.ledger.record(uid, attempt, FORGOTTEN)

    def _take_pod(self, name, pod):
        before = self.pods.get(name)
        if pod:
            self.pods[name] = pod
        else:
            del self.pods[name]
        last = pod or before
        if not last["spec"].get("nodeName"):
            return
        uid = last["metadata"]["uid"]
        if uid not in self.ledger.attempts:
            self._check_claims(last)
        elif uid in self.ledger.live and _is_stopped(last) and not _is_stopped(before):
            self.diary.count("stops of live attempts")
        attempt, state = _attempt(last), _state(pod) if pod else ENDED
        is_nowhere = state == LIVE and attempt.node not in self._nodes
        self.ledger.record(uid, attempt, FORGOTTEN if is_nowhere else state)

    def _claims_of(self, pod):
        entries = [
            *pod["spec"].get("resourceClaims", ()),
            *pod["status"].get("resourceClaimStatuses", ()),
        ]
        return {each["resourceClaimName"] for each in entries if "resourceClaimName" in each}

    def _check_claims(self, pod):
        """A pod is bound with as much of its node's devices as it asked for."""
        attempt = _attempt(pod)
        results = [each for name in self._claims_of(pod) for each in self.allocated.get(name, ())]
        here = sum(_taken(each) for each in results if each["pool"] == attempt.node)
        if here + attempt.amounts.get("nvidia.com/gpu", 0) != self.ledger.works[attempt.name].gpu:
            self.diary.problem(f"{attempt} is bound with the devices {results}")

    def _take_claim(self, name, claim):
        before, results = self.allocated.pop(name, None), results_of(claim or {})
        if results:
            self.allocated[name] = results
        if results == (before or []):
            return
        self.diary.say(f"the claim {name} has {results}", "attempts")
        for pod in self.pods.values() if before else ():
            stays = "deletionTimestamp" not in pod["metadata"]
            if (
                stays
                and pod["metadata"]["uid"] in self.ledger.live
                and name in self._claims_of(pod)
            ):
                self.diary.problem(f"{_attempt(pod)} loses its claim {name} while it is live")
        for result in results:
            self._check_device(result["pool"], result["device"])

    def _check_device(self, *device):
        users = [
            (name, _taken(each))
            for name, results in self.allocated.items()
            for each in results
            if (each["pool"], each["device"]) == device
        ]
        if len(users) > 1:
            self.diary.count("shares beside another on one GPU")
        if sum(taken for _, taken in users) > 1:
            self.diary.problem(f"{'/'.join(device)} is over-committed by {[n for n, _ in users]}")
