"""Spells the oracle's data as offerkit takes it. Only this and `play` import offerkit."""

from msgspec.structs import replace

from offerkit.model.neighbours import HostPort, Identity
from offerkit.model.outside import Workload
from tests.oracle.scenario import ONE
from tests.support import world

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _quantities(amounts):
    return {
        name: f"{amount // ONE}Gi" if name == "memory" else f"{amount / ONE:g}"
        for name, amount in amounts.items()
    }


def _set(**fields):
    return {key: value for key, value in fields.items() if value}


def _labels(group):
    return dict.fromkeys(sorted(group.tags), "yes")


def _term(term):
    return {"topologyKey": term.key, "labelSelector": {"matchLabels": {term.tag: "yes"}}}


def node(plain):
    fields = _set(gpu_model=plain.model, ports=",".join(map(str, plain.ports)))
    labels = plain.labels | {"host": plain.name}
    return world.nodes(plain.name, labels=labels, **_quantities(plain.resources), **fields)[0]


def queues(tree, parent=""):
    return [
        _set(
            name=path.rpartition(".")[2],
            guaranteed=_quantities(queue.guaranteed),
            max=_quantities(queue.max),
            max_per_gpu_model=_quantities(queue.max_per_gpu_model),
            max_applications=queue.max_applications,
            preempts_borrowers=queue.preempts_borrowers,
            queues=queues(tree, path),
        )
        for path, queue in tree.items()
        if path.rpartition(".")[0] == parent
    ]


def _group(plain, more):
    affinity = _set(
        podAffinity=plain.near and {REQUIRED: [_term(plain.near)]},
        podAntiAffinity=plain.apart and {REQUIRED: list(map(_term, plain.apart))},
    )
    spread = plain.spread and [_term(plain.spread) | {"maxSkew": plain.skew}]
    rules = _set(
        node_selector=plain.selector,
        gpu_models=list(plain.models),
        ports={f"p{number}": port for number, port in enumerate(plain.ports)},
        max_per_node=plain.max_per_node,
        affinity=affinity,
        topology_spread_constraints=spread,
    )
    own = {key: getattr(plain, key) for key in ("count", "min", "leader", "preemptible")}
    return world.group(plain.name, **_quantities(plain.resources), **rules, **own, **more)


def application(app, more=None):
    """`more` has further keys of a workload file, by the name of their group."""
    entries = [_group(group, (more or {}).get(group.name, {})) for group in app.groups]
    topology = app.within and {"required": app.within}
    made = world.app(app.name, *entries, queue=app.queue, priority=app.priority, topology=topology)
    groups = []
    for plain, group in zip(app.groups, made.groups, strict=True):
        # A pod template brings these two; a workload file has no key for them.
        rules = replace(group.shape.rules, host_ports=tuple(map(HostPort, plain.host_ports)))
        shape = replace(group.shape, rules=rules)
        groups.append(replace(group, shape=shape, labels=_labels(plain)))
    return replace(made, groups=tuple(groups))


def pods(app):
    """Yields each of its pods, with the plain group and the index that it stands for."""
    gang = {"gang": app.name, "gang_min": app.any_of} if app.any_of else {}
    for plain, group in zip(app.groups, application(app).groups, strict=True):
        one = replace(group, count=1, retries=0, labels={})
        identity = Identity(labels=tuple(_labels(plain).items()))
        for index in range(plain.count):
            name = f"{app.name}-{plain.name}-{index}"
            basics = (name, f"default/{name}", app.name, one, identity, app.queue, app.priority)
            yield Workload(*basics, placed_by_us=not app.foreign, **gang), plain, index
