"""Slow, obvious solvers on dense arrays."""

from itertools import product

import numpy as np


def dense(model):
    """P[s, a, s'] for going on, and the expected reward R[s, a]."""
    p = np.zeros((model.n_states, model.n_actions, model.n_states))
    r = np.zeros((model.n_states, model.n_actions))
    for pair in range(model.n_states * model.n_actions):
        state, action = divmod(pair, model.n_actions)
        for at in range(model.offsets[pair], model.offsets[pair + 1]):
            r[state, action] += model.probability[at] * model.reward[at]
            if not model.terminated[at]:
                p[state, action, model.next_state[at]] += model.probability[at]
    return p, r


def values_of(model, chances, gamma):
    p, r = dense(model)
    chain = np.einsum("sa,sat->st", chances, p)
    return np.linalg.solve(np.eye(model.n_states) - gamma * chain, (chances * r).sum(axis=1))


def best_of_all_policies(model, gamma):
    choices = [np.flatnonzero(row) if row.any() else [0] for row in model.legal]
    one_hot = np.eye(model.n_actions)
    return np.max([values_of(model, one_hot[list(each)], gamma) for each in product(*choices)], 0)


def backward_induction(model, gamma, steps):
    p, r = dense(model)
    values = np.zeros(model.n_states)
    for _ in range(steps):
        values = np.where(model.legal, r + gamma * p @ values, -np.inf).max(axis=1)
        values[~model.legal.any(axis=1)] = 0
    return values
