"""Judges what a core was seen to do with a scenario."""

from dataclasses import dataclass, field

from tests.oracle import evicting, placing, solver

FITS, PREEMPTS, WAITS, IMPOSSIBLE = "fits", "preempts", "waits", "impossible"


@dataclass
class Verdict:
    outcome: str  # The right one. A gang that `WAITS` would fit on the empty cluster.
    witness: solver.Witness | None
    missed: bool = False  # It could have started, and did not in time.
    faults: dict = field(default_factory=dict)  # The first of each kind.
    notes: set = field(default_factory=set)  # What the case has exercised.


def right_outcome(scenario):
    if witness := solver.fit(scenario):
        return Verdict(FITS, witness)
    if scenario.running and (witness := solver.fit_by_evicting(scenario)):
        return Verdict(PREEMPTS, witness, notes=set(_features(scenario, *witness)))
    witness = solver.fit_without(scenario, scenario.running) if scenario.running else None
    return Verdict(WAITS if witness else IMPOSSIBLE, witness)


def _features(scenario, members, victims):
    """Yields what the oracle's own way of preempting involves."""
    yield from (f"by {evicting.ground(scenario, members, victims, each)}" for each in victims)
    if any(len(piece) > 1 for piece in evicting.pieces(scenario, victims)):
        yield "a whole piece"
    if any(placing.passed_limits(scenario.queues, scenario.running, members)):
        yield "under a limit"
    if not evicting.short_of(scenario, members):
        yield "short of nothing"
    if {each.node for each in victims} - {each.node for each in members}:
        yield "on another node"


def judge(scenario, seen, deadlines):
    """`deadlines` has the seconds within which a gang must start, by outcome."""
    verdict = right_outcome(scenario)
    if verdict.outcome in deadlines:
        verdict.missed = seen.started is None or seen.started > deadlines[verdict.outcome]
    found = [*_false_nevers(scenario, seen, verdict), *_bad_starts(scenario, seen, verdict)]
    if seen.victims:
        found += _bad_evictions(scenario, seen, verdict)
    for kind, text in found:
        verdict.faults.setdefault(kind, text)
    if seen.nevers:
        verdict.notes.add("told never")
    return verdict


def _false_nevers(scenario, seen, verdict):
    if verdict.outcome == IMPOSSIBLE:
        return
    for group in scenario.gang.groups:
        # Some pods of a gang may be hopeless while the others make its minimum.
        if group.name in seen.nevers and (
            solver.fit_without(scenario, scenario.running, group)
            or solver.fit_by_evicting(scenario, group)
        ):
            yield "false never", f"{group.name}: {seen.nevers[group.name]}"


def _bad_starts(scenario, seen, verdict):
    for present, new in seen.launches:
        if cause := placing.fault(scenario, present, new):
            yield "bad start", cause
    if seen.members and not placing.makes_minimum(scenario.gang, seen.members):
        yield "bad start", f"{seen.members} are fewer than the gang's minimum"
    if seen.members and not seen.victims and verdict.outcome != FITS:
        yield "bad start", f"{seen.members} started, though the minimum alone does not fit"


def _bad_evictions(scenario, seen, verdict):
    victims = seen.victims
    if verdict.outcome == FITS:
        yield "needless eviction", "the gang fits without any"
        return
    if seen.started is None:
        yield "needless eviction", "the gang did not start"
    # The core may start the gang elsewhere than it planned, so any placement will do.
    if not solver.fit_by_evicting_just(scenario, victims):
        room = solver.fit_without(scenario, victims)
        cause = room and evicting.fault(scenario, room.members, victims)
        yield "unlawful eviction", cause or "the gang does not fit with these gone"
        return
    pieces = evicting.pieces(scenario, victims)
    # A leader whose workers would have been enough is a needless piece too.
    leaders = [[e for e in piece if e.group.leader] for piece in pieces if len(piece) > 1]
    for spared in pieces + list(filter(None, leaders)):
        rest = [each for each in victims if each not in spared]
        if rest and (witness := solver.fit_by_evicting_just(scenario, rest)):
            yield "needless eviction", f"{spared} could stay, with the gang at {witness.members}"
            return
    if not all(each.group.preemptible for each in victims):
        willing = [each for each in scenario.running if each.group.preemptible]
        if solver.fit_by_evicting(scenario, among=willing):
            verdict.notes.add("avoidably took preemptible: false")
