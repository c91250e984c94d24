"""Checks a given set of victims against the rules of preemption."""

from tests.oracle.placing import makes_minimum, passed_limits
from tests.oracle.scenario import SYSTEM_CRITICAL, by_app, inside, levels, use


def untouchable(gang, app):
    return app.name == gang.name or app.foreign or (app.pods and app.priority >= SYSTEM_CRITICAL)


def outranks(gang, executor):
    return executor.app.priority < gang.priority and executor.group.preemptible


def preempts_borrowers(scenario):
    return any(scenario.queues[level].preempts_borrowers for level in levels(scenario.gang.queue))


def side(path, other):
    """The levels of `path` below its last common ancestor with `other`, highest first."""
    return [level for level in levels(path) if level not in levels(other)]


def named(scenario, level, short):
    return {name for name in short if scenario.queues[level].guaranteed.get(name)}


def claim(scenario, victim_queue, short):
    """The level that decides the gang's claim in each judged resource. Empty if it has none."""
    deciding = {}
    for level in side(scenario.gang.queue, victim_queue):
        deciding = dict.fromkeys(named(scenario, level, short), level) | deciding
    return deciding if short - deciding.keys() <= {"cpu", "memory"} else {}


def counted(scenario, level, short, judged=None):
    """The resources in which a victim's level may be over. Without `judged`, as a borrower."""
    if judged is None:
        short = short or set(scenario.resources)
        judged = named(scenario, level, short)
    own = named(scenario, level, short)
    if not own:
        return short
    return judged if own <= judged else own & judged


def is_one_piece(scenario, app):
    """Whether the application is a single piece when all of it goes."""
    shared = set(levels(app.queue)) & set(levels(scenario.gang.queue))
    holds_a_place = any(
        scenario.queues[level].max_applications == len(by_app(inside(level, scenario.running)))
        for level in shared
    )
    return bool(app.minimum or any(group.leader for group in app.groups) or holds_a_place)


def pieces(scenario, victims):
    running, found = by_app(scenario.running), []
    for app, taken in by_app(victims).items():
        whole = len(taken) == len(running[app]) and is_one_piece(scenario, app)
        found += [taken] if whole else [[each] for each in taken]
    return found


def short_of(scenario, members):
    short = {what for _, what in passed_limits(scenario.queues, scenario.running, members)}
    for node in {each.node for each in members}:
        here = [each for each in (*scenario.running, *members) if each.node is node]
        short |= {name for name, total in node.resources.items() if use(here, name) > total}
    return short - {"applications"}


def _is_over(scenario, level, victims, resources):
    """Whether some piece can go last, with the level still over its guarantee before it."""
    left = [each for each in inside(level, scenario.running) if each not in victims]
    return any(
        use(left + last, name) > scenario.queues[level].guaranteed.get(name, 0)
        for last in pieces(scenario, inside(level, victims))
        for name in resources
    )


def ground(scenario, members, victims, victim):
    """The rule by which this victim may go: "priority", "guarantee", "borrower" or None."""
    gang, queue = scenario.gang, victim.app.queue
    if untouchable(gang, victim.app):
        return None
    if queue == gang.queue:
        return "priority" if outranks(gang, victim) else None
    short = short_of(scenario, members)

    def all_over(judged):
        return all(
            _is_over(scenario, level, victims, counted(scenario, level, short, judged))
            for level in side(queue, gang.queue)
        )

    def is_within(name, level):
        after = [each for each in inside(level, scenario.running) if each not in victims] + members
        return use(after, name) <= scenario.queues[level].guaranteed[name]

    claimed = claim(scenario, queue, short)
    if claimed and all(is_within(*each) for each in claimed.items()) and all_over(set(claimed)):
        return "guarantee"
    if preempts_borrowers(scenario) and outranks(gang, victim) and all_over(None):
        return "borrower"
    return None


def broken_piece(scenario, victims):
    """Why more would have to go with these victims, or None."""
    running = by_app(scenario.running)
    for app, taken in by_app(victims).items():
        left = [each for each in running[app] if each not in taken]
        if left and any(each.group.leader for each in taken):
            return f"{app.name} loses its leader and keeps {left}"
        if left and not makes_minimum(app, left):
            return f"{app.name} is left below its minimum, with {left}"
    return None


def fault(scenario, members, victims):
    """Why these may not be evicted for this placement of the gang's minimum, or None."""
    if cause := broken_piece(scenario, victims):
        return cause
    if barred := [each for each in victims if not ground(scenario, members, victims, each)]:
        return f"no rule lets {barred} go (short of {sorted(short_of(scenario, members))})"
    return None
