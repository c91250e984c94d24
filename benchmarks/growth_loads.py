"""The loads of `benchmarks.growth`. Each builds a cluster for its size, and asserts its outcome."""

from msgspec.structs import replace

from offerkit.model.runs import ExecutorState
from tests.support.pods import pod
from tests.support.world import app, group, nodes

HOST = "kubernetes.io/hostname"
PREEMPTION_DELAY = 30


def gpu_nodes(count, **fields):
    return nodes("n", count=count, cpu=64, memory="512Gi", gpu=8, **fields)


def queues(rig, size):
    """Each queue wants four times its part of the cluster, and gets it as jobs end one by one."""
    names = [f"q{i}" for i in range(size)]
    rig.build(gpu_nodes(size), queues=[{"name": name} for name in names])
    jobs = [
        app(f"{name}-{j}", queue=name, cpu=1, gpu=2, count=4, runs_for=100 + 7 * j + i / size)
        for i, name in enumerate(names)
        for j in range(4)
    ]
    rig.start_timing()
    rig.submit(*jobs)
    assert all(len(rig.running(f"{name}-0")) == 4 for name in names)
    rig.wait(1000)
    assert all(len(rig.started[job.name]) == 4 for job in jobs)
    assert not rig.cluster.tasks and not rig.evicted


def waiting_pods(rig, size):
    """A gang's pods arrive one by one and lack one GPU, while others' pods come and go."""
    rig.build(gpu_nodes(size // 8) + nodes("cpu", count=size // 40, cpu=64))
    rig.submit(app("blocker", gpu=1))
    rig.start_timing()
    # Half of the others come while the gang arrives, and half once it is complete.
    for i in range(2 * size):
        if i < size:
            rig.cluster.create(pod(f"member-{i}", "gang", gpu=1, gang="gang", gang_min=size))
            rig.wait(0.05)
        if i % 20 == 0:
            rig.cluster.create(pod(f"other-{i}"))
            rig.wait(0.05)
            assert rig.running(f"other-{i}")
            rig.finish(f"other-{i}")
            rig.wait(0.05)
    assert not rig.started["gang"]
    rig.finish("blocker")
    rig.wait(1)
    assert len(rig.running("gang")) == size and not rig.evicted


def waiting_gang(rig, size):
    """A gang reserves every node, and waits while their jobs end one by one."""
    rig.build(gpu_nodes(size), reservations={"max_fraction": 1})
    rig.submit(*(app(f"job-{i}", gpu=8) for i in range(size)))
    rig.start_timing()
    rig.submit(app("gang", gpu=8, count=size, min=size))
    rig.wait(5)
    for i in range(size):
        assert not rig.started["gang"]
        rig.finish(f"job-{i}")
        rig.wait(1)
    assert len(set(rig.running("gang"))) == size and not rig.evicted


def evict_gang(rig, size):
    """One executor evicts a submitted gang, whose ends are reported one by one."""
    rig.build(nodes("n", count=size // 20, cpu=20))
    rig.submit(app("gang", cpu=1, count=size, min=size))
    _evict(rig, size)


def evict_pods(rig, size):
    """One executor evicts a gang of pods, whose ends are reported one by one."""
    rig.build(nodes("n", count=size // 20, cpu=20))
    members = (pod(f"member-{i}", "gang", cpu=1, gang="gang", gang_min=size) for i in range(size))
    rig.cluster.create(*members)
    rig.wait(0)
    _evict(rig, size)


def _evict(rig, size):
    rig.wait(3600)  # So that no rule spares the victims for having just started.
    assert len(rig.running("gang")) == size
    rig.start_timing()
    rig.submit(app("urgent", cpu=20, priority=10))
    rig.wait(PREEMPTION_DELAY + 1)
    assert rig.evicted == {"gang": size} and not rig.started["urgent"]
    rig.end_victims(apart=0.01)
    rig.wait(10)
    assert rig.running("urgent") and not rig.running("gang")


def anti_affinity(rig, size):
    """Applications that each keep their own executors apart arrive one by one, and then end."""
    rig.build([replace(node, labels={HOST: node.name}) for node in gpu_nodes(size // 2)])
    names = [f"a{i}" for i in range(size)]
    rig.start_timing()
    for name in names:
        term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": HOST}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        rig.submit(app(name, labels={"app": name}, gpu=1, count=3, affinity=apart))
        rig.wait(0.1)
    assert all(len(set(rig.running(name))) == 3 for name in names)
    for name in names:
        rig.finish(name)
        rig.wait(0.1)
    assert not rig.cluster.tasks and not rig.evicted


def hopeless(rig, size):
    """Preemptors of distinct shapes need more of a node than they may evict. The last does not."""
    rig.build(gpu_nodes(size))
    rig.submit(app("kept", gpu=4, count=size, max_per_node=1, priority=20))
    rig.submit(*(app(f"low-{i}", gpu=1, count=4) for i in range(size)))
    rig.wait(3600)
    names = [f"hopeless-{i}" for i in range(size // 10)]
    rig.start_timing()
    rig.submit(
        *(app(n, gpu=5 + i % 4, memory=f"{1024 + i}Mi", priority=10) for i, n in enumerate(names))
    )
    rig.wait(PREEMPTION_DELAY + 1)
    for i in range(3):  # Each change calls for another search.
        rig.submit(app(f"small-{i}", cpu=1, priority=20))
        rig.wait(10)
    assert not rig.evicted
    rig.submit(app("hopeful", gpu=1, priority=5))
    rig.wait(PREEMPTION_DELAY + 1)
    rig.end_victims()
    assert rig.running("hopeful") and rig.evicted.total() == 1 and "kept" not in rig.evicted
    assert not any(rig.started[name] for name in names)


def groups(rig, size):
    """A gang whose groups all differ waits while a few jobs end, preempts the rest, and starts."""
    rig.build(gpu_nodes(size // 4))
    rig.submit(app("low", gpu=2, count=size))
    rig.wait(3600)
    members = (group(f"g{i}", gpu=2, memory=f"{1024 + i}Mi", min=1) for i in range(size))
    rig.start_timing()
    rig.submit(app("gang", *members, priority=10))
    for attempt in rig.started["low"][:5]:
        rig.wait(5)
        rig.cluster.end(attempt.id, ExecutorState.FINISHED, 0)
    rig.wait(10)
    assert rig.evicted == {"low": size - 5} and not rig.started["gang"]
    rig.end_victims()
    assert len(rig.running("gang")) == size and not rig.running("low")


def labels(rig, size):
    """Ten nodes of a busy cluster get a label, and each lets one of many waiting jobs start."""
    listed = gpu_nodes(size, labels={"pool": "common"})
    rig.build(listed)
    common = {"node_selector": {"pool": "common"}}
    rig.submit(*(app(f"busy-{i}", gpu=6, count=10, **common) for i in range(size // 10)))
    large = [app(f"large-{i}", gpu=4, memory=f"{1024 + i}Mi", **common) for i in range(size // 20)]
    picky = [app(f"picky-{i}", gpu=1, node_selector={"pool": f"p{i}"}) for i in range(size // 20)]
    rig.submit(*large, *picky)
    rig.wait(60)
    rig.start_timing()
    for i, node in enumerate(listed[:10]):
        rig.cluster.put_node(replace(node, labels=node.labels | {"pool": f"p{i}"}))
        rig.wait(1)
        assert rig.running(f"picky-{i}") == [node.name]
    assert not any(rig.started[job.name] for job in large + picky[10:]) and not rig.evicted


# Each with its small size, and what that counts.
LOADS = {
    "queues": (queues, 50, "queues"),
    "waiting-pods": (waiting_pods, 200, "pods"),
    "waiting-gang": (waiting_gang, 100, "nodes"),
    "evict-gang": (evict_gang, 200, "executors"),
    "evict-pods": (evict_pods, 200, "pods"),
    "anti-affinity": (anti_affinity, 100, "applications"),
    "hopeless": (hopeless, 100, "nodes"),
    "groups": (groups, 100, "groups"),
    "labels": (labels, 500, "nodes"),
}
