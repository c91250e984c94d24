"""Answers exactly whether a gang fits. The plain checks confirm every witness."""

from dataclasses import replace
from typing import NamedTuple

from ortools.sat.python import cp_model

from tests.oracle import evicting, placing
from tests.oracle.eviction_model import EvictionModel
from tests.oracle.placement_model import PlacementModel
from tests.oracle.scenario import Executor


class Witness(NamedTuple):
    members: list  # In an order that passes the rules.
    victims: list


def fit(scenario, using=None):
    """Places the gang's minimum beside what runs, with a member of the group `using` if given."""
    return _witness(PlacementModel(scenario), using)


def fit_without(scenario, gone, using=None):
    """Places it with these executors gone, lawfully or not."""
    return fit(replace(scenario, running=[e for e in scenario.running if e not in gone]), using)


def fit_by_evicting(scenario, using=None, among=None):
    """Places it with the fewest lawful victims, of `among` if given."""
    placement = _with_victims(scenario, scenario.running if among is None else among)
    placement.model.minimize(sum(placement.gone.values()))
    return _witness(placement, using)


def fit_by_evicting_just(scenario, victims):
    """Places it so that evicting exactly these is lawful."""
    placement = _with_victims(scenario, victims)
    placement.model.add(sum(placement.gone.values()) == len(victims))
    return _witness(placement)


def _with_victims(scenario, candidates):
    may_go = [each for each in candidates if not evicting.untouchable(scenario.gang, each.app)]
    return EvictionModel(PlacementModel(scenario, may_go)).placement


def _witness(placement, using=None):
    """Solves without an order first, as that is much quicker and mostly enough."""
    scenario = placement.scenario
    if using:
        placement.model.add(placement.members(using) >= 1)
    for ordered in (False, True):
        if ordered:
            placement.add_order()
        if not (found := _solve(placement)):
            return None
        left = [each for each in scenario.running if each not in found.victims]
        if order := placing.order_of(scenario.nodes, left, found.members):
            assert placing.makes_minimum(scenario.gang, order)
            assert placing.fault(scenario, left, order) is None
            assert evicting.fault(scenario, order, found.victims) is None
            return Witness(order, found.victims)
    raise AssertionError(f"the solver's placement has no order: {found}")


def _solve(placement):
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers, parameters.random_seed = 1, 1
    parameters.max_deterministic_time = 60
    # On models this small, these cost more than they save.
    parameters.cp_model_probing_level = parameters.symmetry_level = 0
    parameters.max_presolve_iterations = 1
    parameters.use_sat_inprocessing = False  # In 9.15 it aborts the process on some of them.
    parameters.catch_sigint_signal = False
    status = solver.solve(placement.model)
    if status == cp_model.INFEASIBLE:
        return None
    assert status == cp_model.OPTIMAL, f"the solver has no answer: {solver.status_name(status)}"
    members = []
    for (group, node), count in placement.count.items():
        first = sum(each.group is group for each in members)
        indexes = range(first, first + solver.value(count))
        members += [Executor(placement.gang, group, index, node) for index in indexes]
    return Witness(members, [each for each, gone in placement.gone.items() if solver.value(gone)])
