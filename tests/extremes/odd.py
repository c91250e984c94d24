"""Applications and pods with extreme values and counts, as hypothesis strategies."""

import json

from hypothesis import strategies as st

from tests.labs.kubernetes.lab import container

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
INT32, INT64, CENTURY = 2**31 - 1, 2**63 - 1, 100 * 365 * 86400


def one_of(*values):
    return st.sampled_from(values)


def some(**optional):
    return st.fixed_dictionaries({}, optional=optional)


def many(make, *counts):
    return one_of(*counts).map(lambda count: [make(n) for n in range(count)])


def merged(*parts):
    return {key: value for part in parts for key, value in part.items()}


def a_few(**choices):
    """Up to three of the keys, so that one refusal does not hide every other value."""
    keys = st.lists(one_of(*choices), min_size=1, max_size=3, unique=True)
    return keys.flatmap(lambda keys: st.fixed_dictionaries({key: choices[key] for key in keys}))


def keyed(pattern, value, *counts):
    return one_of(*counts).map(lambda count: {pattern.format(n): value for n in range(count)})


def lacks(n):
    return {"matchExpressions": [{"key": f"k{n}", "operator": "NotIn", "values": ["v"]}]}


def near(n):
    return {"topologyKey": "zone", "labelSelector": {"matchLabels": {f"k{n}": "v"}}}


def preferred(weight):
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": lacks(0)}]}}


def spread(skew, domains=1, key="zone"):
    rest = {"whenUnsatisfiable": "DoNotSchedule", "topologyKey": key}
    return near(0) | rest | {"maxSkew": skew, "minDomains": domains}


def toleration(seconds):
    return {"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}


def spreads(*numbers):
    return st.builds(lambda *two: [spread(*two)], one_of(*numbers), one_of(*numbers)) | many(
        lambda n: spread(1, key=f"k{n}"), 32, 200
    )


def tolerations(*seconds):
    return one_of(*seconds).map(lambda s: [toleration(s)]) | many(toleration, 1000, 2000)


TEXTS = one_of("null", "é😀\u2028\x1b[2J", "{{APP_ID}}" * 100, "x" * 20_000, "a." * 3000, "\0")
AFFINITIES = st.one_of(
    many(lacks, 300, 4097).map(lambda t: {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": t}}}),
    many(near, 256, 257).map(lambda terms: {"podAntiAffinity": {REQUIRED: terms}}),
    many(near, 256, 257).map(lambda terms: {"podAffinity": {REQUIRED: terms}}),
    one_of({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}}}, preferred(100)),
)

_RESOURCES = st.builds(
    merged,
    st.fixed_dictionaries({"cpu": one_of(1, "1n", "1P")}),
    some(memory=one_of(1, "1Ei"), gpu=one_of(0.001, 8, "1P")) | some(pods=one_of(2, 2**60)),
    keyed("example.com/r{}", 1, 0, 0, 256, 1000),
)
_GROUPS = st.builds(
    merged,
    st.fixed_dictionaries({"resources": _RESOURCES}),
    one_of({}, {"count": 0}, {"count": 9}, {"count": 9, "min": 9}, {"count": 2000, "min": 2000}),
    a_few(
        ports=keyed("p{}", 0, 1000, 4097)
        | one_of(4096, 4097).map(lambda count: {f"p{n}": 31000 + n for n in range(count)}),
        tolerations=tolerations(-(2**63), INT64, 10**30),
        topology_spread_constraints=spreads(1, INT32, 10**30),
        affinity=AFFINITIES,
        node_selector=keyed("k{}", "v", 60, 5000) | st.fixed_dictionaries({"zone": TEXTS}),
        constraints=one_of(
            "zone:" + "9" * 400, *(";".join(f"k{n}:" for n in range(c)) for c in (60, 300))
        ),
        max_per_node=one_of(1, 10**9),
        env=keyed("K{}", "v", 5000) | st.fixed_dictionaries({"K": TEXTS}),
        image=TEXTS,
        shm=one_of(0, "1Ei"),
        kubernetes=one_of({"a": 10**400}, {"a": [float("inf"), float("nan")]}, {"\ud800": 1}),
        max_runtime=one_of(CENTURY),
        grace_period=one_of(0, "0.000000000000001", CENTURY),
        leader=st.booleans(),
    ),
)
APPLICATIONS = st.builds(
    lambda groups, fields: {
        "executors": [group | {"name": f"g{n}"} for n, group in enumerate(groups)],
        **fields,
    },
    st.lists(_GROUPS, min_size=1, max_size=2),
    some(priority=one_of(-(2**31), INT32), labels=keyed("k{}", "v", 1, 4096)),
)

_QUANTITIES = one_of("1n", "1Ei", "8Ei", "1e102", "1e-300", "1" + "0" * 500, "9" * 90 + "m")
_CONTAINERS = st.builds(
    lambda requests, limits, ports: [container(requests=requests, limits=limits, ports=ports)],
    some(cpu=_QUANTITIES | one_of("1"), memory=_QUANTITIES),
    keyed("example.com/r{}", "1", 0, 256, 1100)
    | one_of({"nvidia.com/gpu": "9e15"}, {"a." * 120 + "com/" + "r" * 63: "1"}),
    many(lambda n: {"containerPort": n + 1, "hostPort": n + 1}, 0, 0, 300, 4097),
)
_TASK_GROUPS = st.builds(
    merged,
    st.just({"name": "w", "minMember": 2, "minResource": {"cpu": "1"}}),
    a_few(
        name=one_of("", "pod", 7, None) | TEXTS,
        minMember=one_of(0, 100_000, 10**30, True),
        minResource=one_of({}, [], {"gpu": 1500}, {"whole gpus": 1}, {"memory": "1e999999999"}),
        affinity=one_of(0, -1, 10**400, 0.5, "1").map(preferred) | AFFINITIES,
        tolerations=tolerations(10**30, "soon"),
        topologySpreadConstraints=spreads(0, 1, 10**30),
        nodeSelector=one_of({"a": 1}, {"": ""}, ["a"]),
    ),
)
_ANNOTATIONS = a_few(
    **{
        "yunikorn.apache.org/task-groups": st.lists(_TASK_GROUPS, min_size=1, max_size=2)
        .map(json.dumps)
        .map(lambda text: text[:150_000])
        | one_of("[" * 5000, "[1]"),
        "offerkit/gang": TEXTS,
        "offerkit/gang-min": one_of("0", "100000", "9" * 5000),
        "offerkit/queue": TEXTS | one_of("root."),
        "offerkit/application": TEXTS,
        "offerkit/group": TEXTS,
    }
)
_FORGED = {f"offerkit/{key}": "0" for key in ("instance", "run", "group", "index", "attempt")}
PODS = st.fixed_dictionaries(
    {
        "metadata": some(
            annotations=_ANNOTATIONS, labels=one_of(_FORGED) | keyed("k{}", "v", 1, 4097)
        ),
        "spec": st.builds(
            merged,
            st.fixed_dictionaries({"containers": _CONTAINERS}),
            a_few(
                activeDeadlineSeconds=one_of(1, INT32),
                terminationGracePeriodSeconds=one_of(-1, 0, INT64),
                tolerations=tolerations(-(2**63), INT64),
                topologySpreadConstraints=spreads(1, INT32),
                affinity=AFFINITIES,
                volumes=many(
                    lambda n: {"name": f"v{n}", "persistentVolumeClaim": {"claimName": f"a/{n}"}},
                    1,
                    1025,
                ),
            ),
        ),
    }
)


def _status(**fields):
    return {"containerStatuses": [{"name": "main", **fields}]}


STATUSES = st.builds(
    merged,
    some(phase=one_of("Running", "Failed", "Succeeded", "Unknown"), reason=TEXTS),
    one_of(
        {},
        _status(allocatedResources={"cpu": "1e102", "memory": "-5", "whole gpus": "1", "gpu": "1"}),
        _status(state={"terminated": {"exitCode": -(2**31), "finishedAt": "0000-01-01T00:00:00Z"}}),
        _status(state={"waiting": {}}),
        {"conditions": [{"type": "DisruptionTarget", "status": "True"}, {"type": "PodScheduled"}]},
    ),
)
