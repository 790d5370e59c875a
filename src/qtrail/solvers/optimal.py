"""The optimal policy over an unlimited horizon: in-place sweeps, confirmed by policy iteration."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qtrail.core.arrays import Bools, Floats, Ints
from qtrail.core.compile import kernel
from qtrail.core.errors import QtrailError
from qtrail.core.model import Model
from qtrail.solvers.backup import action_values
from qtrail.solvers.equations import Equations, equations, magnitude, right_side
from qtrail.solvers.graph import Sources, cut_off, routes_to, sources
from qtrail.solvers.policy_value import policy_values

# Both are relative to each state's own value, so a start worth 1e-30 is solved as well as any.
_SETTLED = 1e-11
_MARGIN = 1e-12  # An action must win by this much, so that equal routes never alternate.
_MOST_SWEEPS = 6000  # Between exact evaluations.
_SWEEPS_PER_CHOICE = 8
_MOST_ROUNDS = 200
_TERMS_PER_CALL = 100_000_000  # Keeps Ctrl-C quick.

UNBOUNDED = (
    "At gamma 1 this world has no best policy: rewards can be collected for ever, so the return "
    "is unbounded. Use a gamma below 1, or solve it for a finite horizon."
)
ENDLESS = (
    "At gamma 1 no policy has a finite return in this world: an episode can go on for ever while "
    "rewards or costs add up. Use a gamma below 1, or solve it for a finite horizon."
)


class Optimum(NamedTuple):
    v: Floats
    q: Floats  # Minus infinity where illegal.
    policy: Ints  # -1 where no action is legal.


def solve_optimal(model: Model, gamma: float) -> Optimum:
    incoming = sources(model)
    # Values spread outward from the rewards, so sweeps run that way, over renumbered states.
    # Heading for the rewards is also the first policy, and so decides ties.
    order, policy = routes_to(incoming, model.legal, *_goals(model), model.legal)
    if gamma == 1:
        policy = _finite_policy(model, incoming, policy)
        values = policy_values(model, policy, gamma)
        values[np.isnan(values)] = -np.inf
    else:
        floor = min(0.0, _by_state(model, model.expected_reward, -np.inf).max(axis=1)[order].min())
        values = np.full(model.n_states, floor / (1 - gamma))
    system = _in_order(model, gamma, order)

    for attempt in range(_MOST_ROUNDS):
        if np.isposinf(values).any() or np.isnan(values).any():
            raise QtrailError(
                UNBOUNDED if gamma == 1 else "The values overflow. Scale the rewards."
            )
        estimates, choices = values[order], policy[order]
        switched = _improve(system, model.n_actions, estimates, choices, 1)[1]
        if attempt > 0 and not switched:
            return Optimum(values, action_values(model, values, gamma), policy)
        _improve_until_settled(system, model.n_actions, estimates, choices)
        policy[order] = choices
        doomed = np.isneginf(values)
        values = policy_values(model, policy, gamma)
        values[doomed] = -np.inf
    raise QtrailError(
        f"The policy was still improving after {_MOST_ROUNDS} rounds, so it cannot be called "
        "optimal. Use a smaller gamma."
    )


_known_optima: WeakKeyDictionary[Model, dict[float, float]] = WeakKeyDictionary()


def optimal_value(model: Model, gamma: float) -> float:
    """The best value from the start. Every result is measured against it, so it is remembered."""
    known = _known_optima.setdefault(model, {})
    if gamma not in known:
        known[gamma] = model.from_start(solve_optimal(model, gamma).v)
    return known[gamma]


def _by_state(model: Model, per_pair: Floats, illegal: float) -> Floats:
    return np.where(model.legal, per_pair.reshape(model.legal.shape), illegal)


def _can(model: Model, outcomes: Bools) -> Bools:
    """The pairs that have one of these outcomes."""
    found = np.zeros(model.legal.shape, bool)
    found.ravel()[model.pair[outcomes]] = True
    return found


def _goals(model: Model) -> list[Bools]:
    rewarding = model.reward > 0 if model.success is None else model.success
    return [_can(model, rewarding), _can(model, model.terminated)]


def _finite_policy(model: Model, incoming: Sources, fallback: Ints) -> Ints:
    """For gamma 1: a policy that surely ends, or comes to rest where nothing more is collected."""
    reward = _by_state(model, model.expected_reward, np.nan)
    resting = cut_off(incoming, reward == 0)
    allowed = model.legal
    while True:
        # Where resting is possible the policy rests, so that its value there is at least 0.
        usable = np.where(resting.any(axis=1, keepdims=True), resting, allowed)
        policy = routes_to(incoming, usable, *_exits(model), resting)[1]
        sure = cut_off(incoming, allowed & (policy >= 0)[:, None])
        if (sure == allowed).all():
            break
        allowed = sure
    doomed = (policy < 0) & (fallback >= 0)
    if doomed[model.start > 0].any() or (reward[doomed] > 0).any():
        raise QtrailError(ENDLESS)
    return np.where(doomed, fallback, policy)


def _exits(model: Model) -> list[Bools]:
    ending = [model.terminated] if model.success is None else [model.terminated & model.success]
    return [_can(model, outcomes) for outcomes in (*ending, model.terminated)]


def _in_order(model: Model, gamma: float, order: Ints) -> Equations:
    """One equation a pair, with states numbered by their place in `order`."""
    pairs = (order[:, None] * model.n_actions + np.arange(model.n_actions)).ravel()
    system = equations(model, gamma, pairs, np.arange(len(pairs)), np.ones(len(pairs)), len(pairs))
    system.reward[~model.legal[order].ravel()] = -np.inf
    place = np.zeros(model.n_states, np.uint32)
    place[order] = np.arange(len(order))
    return system._replace(successor=place[system.successor])


def _improve_until_settled(system: Equations, n_actions: int, values: Floats, policy: Ints) -> None:
    sweeps = min(_TERMS_PER_CALL // (len(system.weight) + len(system.reward)) + 1, _MOST_SWEEPS)
    for _ in range(_MOST_SWEEPS // sweeps):
        if _improve(system, n_actions, values, policy, sweeps)[0]:
            return


@kernel
def _improve(
    system: Equations, n_actions: int, values: Floats, policy: Ints, sweeps: int
) -> tuple[bool, bool]:
    """V(s) = max Q(s, a), in place. Returns whether it settled, and whether an action changed.

    An action is replaced only by a strictly better one. That is what keeps a policy at gamma 1
    heading for the goal, where walking in circles has the same value.
    """
    switched = False
    for sweep in range(sweeps):
        # Values take far longer to spread than choices to change, so most sweeps only follow.
        settled = choosing = sweep % _SWEEPS_PER_CHOICE == 0
        for state in range(len(values)):
            first = state * n_actions
            best = right_side(system, first + policy[state], values)
            for action in range(n_actions * choosing):
                if action != policy[state]:
                    value = right_side(system, first + action, values)
                    if value > best and (
                        value == math.inf
                        or value - best > _MARGIN * magnitude(system, first + action, values)
                    ):
                        best, policy[state], switched = value, action, True
            if settled and best != values[state]:
                size = magnitude(system, first + policy[state], values)
                settled = abs(best - values[state]) <= _SETTLED * size
            values[state] = best
        if settled:
            return True, switched
    return False, switched
