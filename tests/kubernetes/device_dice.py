"""Makes random cases of DRA: one node, its slices, what is taken, and a pod that may go only there.

Three things are never made, since kube-scheduler 1.34 is no judge of them:

- `All` in any alternative but the first, for which it reads the wrong alternative's selectors;
- a shareable device with counters, which it counts anew for each share, or not at all;
- a toleration of `NoExecute`, since the controller evicts the pod all the same.

Nor are three on which offerkit differs by design:

- a node with GPUs both in slices and from a device plugin, where it uses only the plugin's;
- a pod that asks for GPUs both by limit and by claim, which it refuses;
- a limit on GPUs whose default share is less than all, since it gives a limit whole GPUs.
"""

import uuid
from dataclasses import dataclass, field

from tests.kubernetes import devices as make
from tests.kubernetes.devices import DRIVER, GPU_CLASS, MIG_CLASS
from tests.kubernetes.dice import Dice
from tests.labs.kubernetes.lab import node

GPU, NIC = "nvidia.com/gpu", "nic.example.com"
_OWN = "device.attributes[device.driver]"

# Each expression, and the same in Python, of the driver and the plain values of the device.
SELECTORS = {
    f'{_OWN}.model == "a"': lambda _, d: d["model"] == "a",
    f'{_OWN}.model in ["b", "c"]': lambda _, d: d["model"] != "a",
    f"{_OWN}.?numa.orValue(0) == 0": lambda _, d: d.get("numa", 0) == 0,
    f'{_OWN}.firmware.isGreaterThan(semver("1.9.0"))': lambda _, d: d["firmware"] != "1.9.0",
    'has(device.attributes["example.com"].root)': lambda _, d: "example.com/root" in d,
    'cel.bind(c, device.capacity[device.driver], c.memory.compareTo(quantity("12Gi")) >= 0)': (
        lambda _, d: d["memory"] >= 12 << 30
    ),
}
CLASSES = {
    GPU_CLASS: lambda driver, d: driver == DRIVER and d["type"] == "gpu",
    MIG_CLASS: lambda driver, d: driver == DRIVER and d["type"] == "mig",
    NIC: lambda driver, d: d["type"] == "nic",
    "any": lambda _, d: d["type"] != "decoy",
}
RESOURCES = {GPU: GPU_CLASS, "example.com/nic": NIC}
MOST_DEVICES = 11  # Two GPUs' partitions, and three more.


def classes():
    return [
        make.gpu_class(),
        make.mig_class(),
        make.device_class(NIC, f'{_OWN}.type == "nic"', resource="example.com/nic"),
        make.device_class("any", f'{_OWN}.type != "decoy"'),
    ]


@dataclass
class Case:
    name: str
    node: dict
    slices: list = field(default_factory=list)
    rules: list = field(default_factory=list)
    taken: list = field(default_factory=list)  # The results of one claim of somebody else.
    claims: list = field(default_factory=list)
    limits: dict = field(default_factory=dict)

    def pod(self):
        names = [claim["metadata"]["name"] for claim in self.claims]
        made = make.claiming(self.name, names, nodeSelector={"kubernetes.io/hostname": self.name})
        made["spec"]["containers"][0]["resources"]["limits"] = self.limits
        return made


class DeviceDice(Dice):
    """With `shares`, there are shareable devices, capacity requests and `distinctAttribute`."""

    def __init__(self, seed, shares):
        super().__init__(f"{seed} {shares}")
        self.shares = shares

    def chance(self, of):
        return self.random() < of

    def case(self, name):
        case = Case(name, node(name))
        advertised = case.node["status"]["capacity"]
        del advertised[GPU]
        advertised |= self.some(0.1, **{"example.com/nic": self.of("1", "2")})
        self.kinds = self.choice([["gpu"], ["gpu", "gpu"], ["gpu", "nic"], ["mig"], ["mig", "nic"]])
        if self.chance(0.2):
            served = [GPU, *["example.com/nic"] * 2 * self.kinds.count("nic")]
            case.limits = {self.choice(served): self.choice("112")}
        self.gpu_limit = GPU in case.limits
        for number, kind in enumerate(self.kinds):
            self.pool(case, f"{name}-{number}", kind)
        count = self.choice([0, int("nic" in self.kinds)] if case.limits else [1, 1, 1, 2])
        case.claims = [self.claim(f"{name}-{number}") for number in range(count)]
        return case

    def pool(self, case, name, kind):
        driver, spec = NIC if kind == "nic" else DRIVER, {}
        if kind == "mig":
            spec["sharedCounters"], devices = self.partitions()
            parts = [devices]
        else:
            most = 6 // len(self.kinds)
            devices = [self.device(f"d{n}", kind) for n in range(self.randint(2, most))]
            parts = [devices[:1], devices[1:]] if self.chance(0.3) else [devices]
        pool = {"name": name, "generation": 2, "resourceSliceCount": len(parts) + self.chance(0.1)}
        for number, part in enumerate(parts):
            listed = self.decoys(f"x{number}") + part
            case.slices.append(
                make.resource_slice(case.name, listed, f"{name}-{number}", driver, pool, **spec)
            )
        if self.chance(0.2):
            stale = [self.device(f"d{n}", kind) for n in (0, 8, 9)]
            case.slices.append(
                make.resource_slice(case.name, stale, f"{name}-old", driver, {"name": name})
            )
        case.rules += [self.rule(name, devices)] if self.chance(0.15) else []
        taken = [each for each in devices if self.chance(0.4 if _shareable(each) else 0.15)]
        # Two partitions might be more than their counters allow.
        case.taken += [self.taken(name, driver, each) for each in taken[: 1 if spec else None]]

    def decoys(self, prefix):
        attributes = {"model": "a", "firmware": {"version": "1.9.0"}}  # For the rules' selectors.
        return make.decoys(MOST_DEVICES * self.shares, attributes, prefix, memory="1Ti", lanes=99)

    def device(self, name, kind, shareable=None, **fields):
        attributes = {
            "type": kind,
            "model": self.choice("aabc"),
            "firmware": {"version": self.choice(["1.9.0", "1.10.0", "2.0.0-rc.1"])},
            **self.some(0.9, numa=self.of(0, 1), uuid=lambda: f"{self.getrandbits(64):x}"),
            **self.some(0.85, **{"example.com/root": self.of(1, 1, "1", True)}),
        }
        shareable = self.shares and self.chance(0.7) if shareable is None else shareable
        capacity = {"memory": {"value": self.choice(["8Gi", "16Gi", "16Gi"])}}
        capacity |= self.some(0.3 * self.shares, lanes=lambda: {"value": "4"})
        has_policies = shareable and not (self.gpu_limit and kind == "gpu")
        if has_policies:
            capacity["memory"] |= self.some(0.7, requestPolicy=self.policy)
        if has_policies and "lanes" in capacity:
            capacity["lanes"] |= self.some(0.7, requestPolicy=lambda: {"default": "1"})
        fields |= self.some(0.12, taints=lambda: [self.taint()])
        return make.device(name, attributes, capacity, shareable, **fields)

    def policy(self):
        return self.choice(
            [
                {"default": "2Gi", "validValues": ["2Gi", "4Gi", "8Gi"]},
                {"default": "4Gi", "validRange": {"min": "1Gi", "step": "3Gi"}},
                {"default": "2Gi", "validRange": {"min": "2Gi", "max": "6Gi", "step": "2Gi"}},
                {"default": "8Gi", "validRange": {"min": "3Gi"}},
            ]
        )

    def partitions(self):
        sets, devices = [], []
        for parent in ("p0", "p1")[: self.randint(1, 2)]:
            sets.append(make.counter_set(parent, memory="16Gi", engines=3))
            sizes = [("gpu", 16, 3), ("mig", 8, 2), ("mig", 8, 1), ("mig", 4, 1), ("mig", 4, 1)]
            for number, (kind, memory, engines) in enumerate(self.sample(sizes, 4)):
                used = [make.consumes(parent, memory=f"{memory}Gi", engines=engines)]
                devices.append(
                    self.device(f"{parent}-{number}", kind, False, consumesCounters=used)
                )
        return sets, devices

    def taint(self):
        if self.chance(0.2):
            return {"key": "down", "effect": "NoExecute"}
        return {"key": self.choice("tu"), "value": self.choice("xy"), "effect": "NoSchedule"}

    def toleration(self):
        return self.choice(
            [
                {"operator": "Exists", "effect": "NoSchedule"},
                {"operator": "Exists", "key": self.choice("tu")},
                {"operator": "Equal", "key": self.choice("tu"), "value": self.choice("xy")},
            ]
        )

    def rule(self, pool, devices):
        selector = {"pool": pool} | self.some(
            0.3,
            device=lambda: self.choice(devices)["name"],
            driver=self.of(DRIVER, NIC),
            deviceClassName=self.of(*CLASSES),
            selectors=lambda: make.selectors(self.choice(list(SELECTORS))),
        )
        spec = {"deviceSelector": selector, "taint": self.taint()}
        return {"metadata": {"name": pool}, "spec": spec}

    def taken(self, pool, driver, device):
        result = make.result(pool, device["name"], driver=driver)
        if _shareable(device):
            amounts = {"memory": self.choice(["2Gi", "4Gi", "8Gi"]), "lanes": self.choice("013")}
            result["consumedCapacity"] = {name: amounts[name] for name in device["capacity"]}
            result["shareID"] = str(uuid.UUID(int=self.getrandbits(128), version=4))
        return result

    def claim(self, name):
        requests = [self.request(f"r{n}") for n in range(self.choice([1, 1, 1, 2, 2, 3]))]
        names = [request["name"] for request in requests]
        names += [f"{r['name']}/{a['name']}" for r in requests for a in r.get("firstAvailable", ())]
        constraints = []
        if self.chance(0.3):
            matched = [
                "example.com/root",
                *(f"{DRIVER}/{a}" for a in ("numa", "model", "firmware")),
            ]
            constraints.append({"matchAttribute": self.choice(matched)})
        if self.shares and self.chance(0.2):
            constraints.append({"distinctAttribute": f"{DRIVER}/{self.choice(['uuid', 'numa'])}"})
        for each in constraints:
            each |= self.some(0.4, requests=lambda: self.sample(names, min(len(names), 2)))
        return make.claim(name, *requests, constraints=constraints)

    def request(self, name):
        if self.chance(0.7):
            return {"name": name, "exactly": self.wanted([1, 1, 1, 1, 1, 2, 2, "All"])}
        counts = [[1, 2, 3, "All"], [1, 1, 2], [1]][: self.randint(2, 3)]
        return make.first_available(name, **{f"a{n}": self.wanted(c) for n, c in enumerate(counts)})

    def wanted(self, counts):
        at_hand = [{"gpu": GPU_CLASS, "mig": MIG_CLASS, "nic": NIC}[kind] for kind in self.kinds]
        amounts = self.some(0.55, memory=self.of("1Gi", "2500Mi", "4Gi", "5Gi", "7G", "12Gi"))
        amounts |= self.some(0.08, lanes=self.of("1", "3"))
        return make.wanted(
            self.choice(counts),
            of=NIC if self.gpu_limit else self.choice([*at_hand * 5, "any", "any", GPU_CLASS]),
            where=self.sample(list(SELECTORS), self.choice([0, 0, 0, 0, 1, 1, 2])),
            capacity=amounts if self.shares else None,
            **self.some(0.35, tolerations=self.several(self.toleration)),
        )


def _shareable(device):
    return device.get("allowMultipleAllocations", False)
