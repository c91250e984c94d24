"""Makes random nodes and pods, with every placement rule that offerkit enforces."""

import random

from tests.labs.kubernetes.lab import container, node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = ["default", "kube-public"]
NODES = [f"n{n}" for n in range(16)]
TOPOLOGIES = ["zone", "size", "kubernetes.io/hostname"]


class Dice(random.Random):
    def some(self, chance, **makers):
        return {key: make() for key, make in makers.items() if self.random() < chance}

    def several(self, make):
        return lambda: [make() for _ in range(self.choice([1, 1, 2]))]

    def of(self, *values):
        return lambda: self.choice(values)

    def node(self, name):
        labels = self.some(0.85, zone=self.of("a", "b", "c"), size=self.of("1", "5", "big"))
        effect = self.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        taints = self.of([{"key": self.choice("tu"), "value": self.choice("xy"), "effect": effect}])
        spec = self.some(0.25, taints=taints) | self.some(0.1, unschedulable=self.of(True))
        return node(
            name,
            self.choice([4, 8]),
            self.choice([0, 2, 2]),
            self.choice([2, 9, 9]),
            labels=labels,
            **spec,
        )

    def expression(self, key, values, operators=("In", "NotIn", "Exists", "DoesNotExist")):
        operator = self.choice(operators)
        listed = {
            "In": self.sample(values, 2),
            "NotIn": self.sample(values, 1),
            "Gt": ["1"],
            "Lt": ["5"],
        }
        return {"key": key, "operator": operator, "values": listed.get(operator, [])}

    def node_term(self):
        name = {
            "key": "metadata.name",
            "operator": self.choice(["In", "NotIn"]),
            "values": [self.choice(NODES)],
        }
        expression = self.of(
            self.expression("zone", "abc"), self.expression("size", "15", ["Gt", "Lt"])
        )
        return self.some(0.9, matchExpressions=self.several(expression)) | self.some(
            0.2, matchFields=self.of([name])
        )

    def selector(self):
        exact, expression = {"app": self.choice("pqrs")}, self.expression("app", "pqrs")
        return self.choices(
            [{"matchLabels": exact}, {"matchExpressions": [expression]}, {}, None], [8, 3, 1, 1]
        )[0]

    def pod_term(self):
        by_label = {"matchLabels": {"kubernetes.io/metadata.name": self.choice(NAMESPACES)}}
        scope = self.some(
            0.2, namespaces=self.of(NAMESPACES[1:]), namespaceSelector=self.of({}, by_label)
        )
        return {"topologyKey": self.choice(TOPOLOGIES), "labelSelector": self.selector(), **scope}

    def spread(self, key):
        policy = self.of("Honor", "Ignore")
        extras = self.some(
            0.3, minDomains=self.of(2, 4), nodeAffinityPolicy=policy, nodeTaintsPolicy=policy
        )
        selector = self.selector()
        keys = self.some(0.3, matchLabelKeys=self.of(["tier"])) if selector else {}
        basics = {"topologyKey": key, "maxSkew": self.choice([1, 1, 2]), "labelSelector": selector}
        return basics | extras | keys | {"whenUnsatisfiable": "DoNotSchedule"}

    def pod_preferences(self):
        def entry():
            term = self.pod_term()
            keys = self.choice(["matchLabelKeys", "mismatchLabelKeys"])
            term |= self.some(0.2, **{keys: self.of(["tier"])}) if term["labelSelector"] else {}
            return {"weight": self.randint(1, 100), "podAffinityTerm": term}

        def terms():
            return {PREFERRED: self.several(entry)()}

        return {"affinity": self.some(0.5, podAffinity=terms, podAntiAffinity=terms)}

    def soft_spread(self):
        """One constraint with the least skew: beyond that, offerkit's ranks are its own."""
        soft = self.spread(self.choice(TOPOLOGIES))
        soft |= {"whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 1, "minDomains": None}
        return {"topologySpreadConstraints": [soft]} | self.some(
            0.3, nodeSelector=self.of({"size": "big"})
        )

    def toleration(self):
        exact = {"key": self.choice("tu"), "value": self.choice("xy")}
        any_value = {
            "key": self.choice(["t", "", "node.kubernetes.io/unschedulable"]),
            "operator": "Exists",
        }
        return self.choice([exact, any_value]) | self.some(
            0.4, effect=self.of("NoSchedule", "NoExecute")
        )

    def container(self, name, **fields):
        port = {"containerPort": 80, "hostPort": self.choice([80, 31000])}
        port |= self.some(0.3, protocol=self.of("UDP"), hostIP=self.of("10.0.0.1", "10.0.0.2"))
        ports = self.some(0.25, ports=self.of([port])) if name in ("main", "i0") else {}
        limits = self.some(0.2, **{"nvidia.com/gpu": self.of("1", "2")})
        return container(self.choice([None, "500m", 1, 2]), name, limits=limits, **ports, **fields)

    def pod(self, name, chance, **spec):
        def terms():
            return {REQUIRED: self.several(self.pod_term)()}

        def inits():
            return [
                self.container(f"i{n}", **self.some(0.5, restartPolicy=self.of("Always")))
                for n in range(2)
            ]

        spec |= self.some(
            chance,
            nodeSelector=self.of({"zone": self.choice("abc")}),
            tolerations=self.several(self.toleration),
            initContainers=inits,
            topologySpreadConstraints=lambda: [
                self.spread(key) for key in self.sample(TOPOLOGIES, self.choice([1, 2]))
            ],
        )
        spec |= self.some(0.1, resources=self.of({"requests": {"cpu": "6"}}))
        spec["affinity"] = self.some(
            chance,
            nodeAffinity=lambda: {REQUIRED: {"nodeSelectorTerms": self.several(self.node_term)()}},
            podAffinity=terms,
            podAntiAffinity=terms,
        )
        labels = self.some(0.9, app=self.of(*"pqrs"), tier=self.of("1", "2"))
        return pod(name, labels=labels, containers=[self.container("main")], **spec)
