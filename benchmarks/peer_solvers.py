"""A model in the forms that QuantEcon and mdpsolver take. Each gives a function that solves it."""

import numpy as np
from scipy.sparse import csr_array, csr_matrix, vstack

EPSILON = 1e-6


def _absorbing(model):
    """Transitions a pair and rewards (states, actions), with one more state in which all ends."""
    assert model.legal.all()
    end, pairs = model.n_states, len(model.counts)
    following = np.where(model.terminated, end, model.next_state)
    moves = csr_array((model.probability, following, model.offsets), (pairs, end + 1), copy=True)
    stays = csr_array(np.eye(1, end + 1, end).repeat(model.n_actions, axis=0))
    rewards = np.pad(model.expected_reward.reshape(model.legal.shape), ((0, 1), (0, 0)))
    transitions = csr_matrix(vstack([moves, stays]))
    transitions.sum_duplicates()
    if not model.terminated.any():  # An unreachable state would blunt the peers' stopping rule.
        return transitions[:pairs, :end], rewards[:end]
    return transitions, rewards


def quantecon(model, gamma):
    from quantecon.markov import DiscreteDP

    transitions, rewards = _absorbing(model)
    states, actions = np.divmod(np.arange(rewards.size), model.n_actions)
    problem = DiscreteDP(rewards.ravel(), transitions, gamma, states, actions)
    return lambda: problem.solve("mpi", epsilon=EPSILON, max_iter=10**6).sigma[: model.n_states]


def mdpsolver(model, gamma):
    """Its function returns the seconds too: it would start warm, so each call loads it anew."""
    import mdpsolver

    transitions, rewards = _absorbing(model)

    def nested(column):
        rows = [row.tolist() for row in np.split(column, transitions.indptr[1:-1])]
        return [rows[at : at + model.n_actions] for at in range(0, len(rows), model.n_actions)]

    lists = {
        "tranMatProbs": nested(transitions.data),
        "tranMatColumns": nested(transitions.indices),
    }

    def solve():
        problem = mdpsolver.model()
        problem.mdp(discount=gamma, rewards=rewards.tolist(), **lists)
        problem.solve(tolerance=EPSILON, parallel=False)
        return np.array(problem.getPolicy()[: model.n_states]), problem.getRuntime() / 1e3

    return solve
