"""Puts a scenario, and what became of it, into words."""

from dataclasses import MISSING, fields

from tests.oracle import evicting
from tests.oracle.scenario import ONE, Term, by_app, inside, use

_AMOUNTS = ("resources", "guaranteed", "max", "max_per_gpu_model")


def _amounts(amounts):
    return " ".join(f"{name}={amount / ONE:g}" for name, amount in amounts.items())


def _value(value):
    if isinstance(value, Term):
        return f"{value.tag} by {value.key}"
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items())
    return ",".join(map(_value, value)) if isinstance(value, tuple) else str(value)


def _facts(thing, *without):
    """The fields that do not have their default."""
    found = []
    for field in fields(thing):
        value = getattr(thing, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if field.name not in ("name", *without) and value != default:
            found.append(f"{field.name} {(_amounts if field.name in _AMOUNTS else _value)(value)}")
    return "; ".join(found)


def _app(app):
    yield f"  {app.name}: {_facts(app, 'groups')}"
    yield from (f"    {group.name}: {_facts(group)}" for group in app.groups)


def scenario_lines(scenario):
    yield f"played with: {_facts(scenario, 'nodes', 'gang', 'running', 'queues') or 'the defaults'}"
    yield "nodes"
    for node in scenario.nodes:
        here = [each for each in scenario.running if each.node is node]
        free = {name: total - use(here, name) for name, total in node.resources.items()}
        yield f"  {node.name}: {_facts(node)}"
        if here:
            yield f"    free {_amounts(free)}; runs {' '.join(str(e).split('@')[0] for e in here)}"
    yield "queues"
    for path, queue in scenario.queues.items():
        running = inside(path, scenario.running)
        used = _amounts({name: use(running, name) for name in scenario.resources})
        yield f"  {path} (uses {used} in {len(by_app(running))} applications): {_facts(queue)}"
    yield "running"
    for app in by_app(scenario.running):
        yield from _app(app)
    yield "waiting"
    yield from _app(scenario.gang)


def witness_lines(scenario, witness):
    members, victims = witness
    yield f"  in this order: {members}"
    if victims:
        yield f"  short of: {sorted(evicting.short_of(scenario, members))}"
    for piece in evicting.pieces(scenario, victims):
        grounds = sorted({evicting.ground(scenario, members, victims, each) for each in piece})
        yield f"  evicting {piece} by {' and '.join(grounds)}"


def seen_lines(seen):
    if seen.victims:
        yield f"  evicted {seen.victims} after {seen.evicted:g} s"
    if seen.members:
        yield f"  started {seen.members} after {seen.started:g} s"
    else:
        yield f"  did not start it: {seen.why}"
    yield from (f"  told {group}: {text}" for group, text in seen.nevers.items())
